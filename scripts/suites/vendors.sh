#!/usr/bin/env bash
# Beside the vendors' real libraries, and beside LLVM's own tools. With a GPU it runs scripts/gpu.sh,
# and with none it checks the reasons that the libraries give.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"

install_commands jq:jq || { skip "the vendors' libraries: no jq" && exit; }
build_with_simulator
offload=$build/bin/offload

# gives_reason BACKEND FOLDER FILE REASON   The symbols are resolved before the driver is started,
# so this reason also shows that none is missing.
gives_reason() {
  local log reason
  log=$(mktemp)
  reason=$(LD_DEBUG=files LD_LIBRARY_PATH=$2 OFFLOAD_BACKENDS=$1,host "$offload" devices --json \
    2>"$log" | jq -r ".backends[] | select(.name == \"$1\") | .reason")
  grep -q "calling init: .*$3" "$log" || reason="$3 was not loaded"
  rm "$log"
  say "$3: $reason"
  [[ $reason == "$4"* ]]
}

if [[ $(OFFLOAD_BACKENDS=cuda,hip "$offload" devices --json | jq '.devices | length') != 0 ]]; then
  "$root/scripts/gpu.sh" "$build/gpu-report.txt"
else
  if install_packages libamdhip64-5; then
    gives_reason hip "" libamdhip64.so.5 "no device"
  else
    skip "Debian's HIP"
  fi
  if fetch_conda drivers hip-runtime-amd=6.3.3 cuda-driver-dev; then
    gives_reason hip "$cache/drivers/lib" libamdhip64.so.6 "no device"
    gives_reason cuda "$cache/drivers/lib/stubs" libcuda.so "stub library"
  else
    skip "HIP 6.3 and the CUDA stub"
  fi
fi

if command -v llvm-objdump-22 >/dev/null; then
  packed=$build/examples-c/saxpy.bin
  diff <("$offload" inspect --json "$packed" | jq -r '.images[] | .arch, .triple') \
    <(llvm-objdump-22 --offloading "$packed" | sed -nE 's/^(arch|triple) *//p')
  say "llvm-objdump-22 reads what offload pack wrote"
else
  skip "llvm-objdump-22"
fi

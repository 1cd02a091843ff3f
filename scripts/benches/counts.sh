#!/usr/bin/env bash
# What does not depend on the machine: a region's instructions, and the copies that reach a simulated
# CUDA driver. One binary from clang 22 runs on our OpenMP runtime and on LLVM 22's.
set -euo pipefail
# shellcheck source=scripts/lib/benches.sh
source "$(dirname "$0")/../lib/benches.sh"
# shellcheck source=scripts/lib/gpu_programs.sh
source "$root/scripts/lib/gpu_programs.sh"
# shellcheck source=tests/openmp/runner/device_code.sh
source "$root/tests/openmp/runner/device_code.sh"

with_ours=$build/lib/offload/omptarget simulator=$build/c-tests/simulator compiled=$build/openmp/counts
mkdir -p "$compiled"
cd "$compiled"
export OMP_TARGET_OFFLOAD=mandatory OFFLOAD_BENCH_ROUNDS=1

# instructions LIBRARY_PATH WORK   The two runs differ by 10,000 regions, so start-up cancels out.
instructions() {
  local regions totals=()
  for regions in 10000 20000; do
    LD_LIBRARY_PATH=$1 valgrind -q --tool=callgrind --callgrind-out-file=calls ./regions "$2" $regions >/dev/null
    totals+=("$(awk '/^totals:/ { print $2 }' calls)")
  done
  echo $(((totals[1] - totals[0]) / 10000))
}

# copies LIBRARY_PATH WORK   LLVM's runtime breaks rules that the simulator holds ours to. It does not
# keep the source of `firstprivate` values until their copy is over, so only our results are judged.
copies() {
  rm -f driver.log
  LD_LIBRARY_PATH=$simulator/cuda13:$1 SIM_DEVICE_CODE=$compiled SIM_LOG=driver.log SIM_LENIENT=1 \
    ./trips "$2" &>/dev/null || [[ -z $1 ]] || return
  grep -c '^copy ' driver.log
}

# row COUNTER TITLE TARGET WORK
row() { unit=' ' compare "$1: $2 / LLVM 22" "$3" "$1" "$with_ours" "$4" -- "$1" '' "$4"; }

if install_commands valgrind:valgrind; then
  compile_openmp 22 "$root/benches/openmp/bare_regions.c" -o regions
  row instructions "empty region" 15 empty
  row instructions "three arrays of 1 KiB" 9 arrays
  row instructions "the same, already present" 11 present
  row instructions "three sections of pointers" 9 sections
else
  skip "instructions: no valgrind"
fi

need_gpu_compilers || { skip "copies: no compilers for GPUs" && exit; }
with_device_code compile_for_gpu 22 sm_80 "$root/tests/openmp/gpu/trips.c" -o trips
row copies "100 regions of 8 items, simulated" 4.88 items
row copies "1,000 structs, simulated" 100 structs
row copies "100 reductions, simulated" 1.47 reductions

#!/usr/bin/env bash
# Formatters and linters, on all code but Rust.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"
# shellcheck source=scripts/lib/llvm.sh
source "$root/scripts/lib/llvm.sh"
cd "$root"

sources() { git ls-files --cached --others --exclude-standard -- "$@" ':!tests/corpus'; }

if install_commands shellcheck:shellcheck; then
  sources '*.sh' .ci/run tests/openmp/run | xargs shellcheck --external-sources
else
  skip shellcheck
fi

if install_packages clang-format-22 clang-tidy-22 jq llvm-22-dev libmpich-dev ocl-icd-opencl-dev &&
  fetch_nvtx; then
  sources '*.c' '*.cpp' '*.h' '*.hpp' '*.hip' ':!*/offload.h' ':!tools/header' |
    xargs clang-format-22 --dry-run --Werror
  build_with_simulator -DOFFLOAD_BENCHMARKS=ON
  # Each source once, though some are built for several fronts.
  mkdir -p "$build/tidy"
  jq 'unique_by(.file)' "$build/compile_commands.json" >"$build/tidy/compile_commands.json"
  in_build=() by_scripts=()
  # The libomptarget suite checks the one file that needs LLVM's source.
  while read -r file; do
    if grep -qF "\"$root/$file\"" "$build/tidy/compile_commands.json"; then
      in_build+=("$file")
    else
      by_scripts+=("$file")
    fi
  done < <(sources '*.c' '*.cpp' ':!*/llvm19.cpp')
  tidy() { quietly xargs -I{} -P "$(nproc)" clang-tidy-22 --quiet {} "$@"; }
  printf '%s\n' "${in_build[@]}" | tidy -p "$build/tidy"
  printf '%s\n' "${by_scripts[@]}" | tidy -- -fopenmp -D_GNU_SOURCE -Iinclude -isystem "$nvtx_include" \
    -Wno-deprecated-declarations -Wno-macro-redefined \
    -idirafter "$(openmp_headers 22)" -isystem "/usr/include/$(cc -print-multiarch)/mpich"
else
  skip "clang-format and clang-tidy"
fi

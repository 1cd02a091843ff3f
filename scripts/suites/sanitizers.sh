#!/usr/bin/env bash
# The tests in which threads meet, on the host, under AddressSanitizer and ThreadSanitizer.
# scripts/sanitize.sh runs all of the C API's.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"
# shellcheck source=scripts/lib/sanitizers.sh
source "$root/scripts/lib/sanitizers.sh"
# shellcheck source=scripts/lib/llvm.sh
source "$root/scripts/lib/llvm.sh"
cd "$root"

need_rust
install_commands cmake:cmake make:make objcopy:binutils
need_sanitizers || { skip "the sanitizers: no clang-22, or no source of Rust's library" && exit; }

# Clang cannot link a sanitizer into a program with device code, so it is preloaded. It sees our
# runtime and the library, and not the programs or libomp.
test_openmp_runtime() {
  local tests=$root/tests/openmp folder=$build/openmp-programs program sanitizer
  sanitizer=$(clang-22 -print-file-name="libclang_rt.${1:0:1}san-$(uname -m).so")
  mkdir -p "$folder"
  compile_openmp 22 -shared -fPIC "$tests/support/library.c" -o "$folder/library"
  for program in threads mapping; do
    compile_openmp 22 -g -fopenmp-extensions "$tests/mapping/$program.c" -o "$folder/$program"
    say "$program, on our OpenMP runtime"
    : >"$folder/receipt"
    LD_LIBRARY_PATH=$build/lib/offload/omptarget:$(openmp_libraries 22) OMP_TARGET_OFFLOAD=mandatory \
      TSAN_OPTIONS=$TSAN_OPTIONS:ignore_noninstrumented_modules=1 OFFLOAD_RUN_RECEIPT=$folder/receipt \
      LD_PRELOAD=$sanitizer "$folder/$program" "$folder/library"
    [[ -s $folder/receipt ]]
  done
}

under_sanitizer() {
  local options build=$build
  say "$1"
  instrument "$1"
  cmake -S "$root" -B "$build" --log-level=WARNING -DOFFLOAD_TESTS=ON "${options[@]}" >/dev/null
  quietly cmake --build "$build" --parallel "$(nproc)" --target short_tests omptarget
  run_tests short
  test_openmp_runtime "$1"
}

under_sanitizer address
under_sanitizer thread

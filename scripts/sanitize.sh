#!/usr/bin/env bash
# Runs the C API's tests under the sanitizers and valgrind. The library's Rust is instrumented too.
# Usage: scripts/sanitize.sh [address|thread|valgrind]...   The default is all three.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"
cd "$root"

build_with_simulator
export TEST_INSTRUMENTED=1
target=$(rustc --print host-tuple)

run_tests() { ctest --test-dir "$1" --label-regex api --parallel "$(nproc)" --output-on-failure; }

# The standard library is rebuilt as well, or ThreadSanitizer would not see its locks.
instrument_crate() {
  local version source
  version=$(rustc --version | cut -d' ' -f2)
  source=$(rustc --print sysroot)/lib/rustlib/src/rust/library
  if [[ ! -d $source ]]; then
    fetch_conda "rust-src-$version" --no-deps "rust-src=$version"
    source=$cache/rust-src-$version/lib/rustlib/src/rust/library
  fi
  # Globals are listed in arrays, since their section does not survive the partial link.
  local flags="-Zsanitizer=$1 -Zexternal-clangrt -Cllvm-args=-asan-globals-live-support=0"
  # The -Z options are unstable, and RUSTC_BOOTSTRAP lets a stable toolchain take them.
  RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$source RUSTFLAGS="$flags -Cdebug-assertions" \
    quietly cargo rustc -Zbuild-std --locked --lib --crate-type staticlib --target "$target" \
    --no-default-features --features capi,cuda,cuda-12000,hip --target-dir "$2"
}

under_sanitizer() {
  local plain=$build build=$build/$1 flags="-fsanitize=$1 -g"
  install_packages libclang-rt-22-dev
  instrument_crate "$1" "$build/crate"
  # The sanitizer's runtime is in the program, so the libraries leave its symbols undefined. It
  # looks for libstdc++ only at the start, and the simulator comes later.
  local libraries=-Wl,-z,undefs,--no-as-needed,-lstdc++
  build_with_simulator -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
    -DCMAKE_C_FLAGS="$flags" -DCMAKE_CXX_FLAGS="$flags" -DCMAKE_C_STANDARD_LIBRARIES="$libraries" \
    -DOFFLOAD_RUST_ARCHIVE="$build/crate/$target/debug/liboffload.a" \
    -DOFFLOAD_CARGO_TARGET_DIR="$plain/cargo"
  ASAN_OPTIONS=allocator_may_return_null=1 \
    TSAN_OPTIONS=allocator_may_return_null=1:die_after_fork=0:halt_on_error=1 run_tests "$build"
}

under_valgrind() {
  install_commands valgrind:valgrind
  local checker="valgrind --quiet --fair-sched=yes --error-exitcode=9 --exit-on-first-error=yes"
  checker+=" --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite"
  TEST_LAUNCHER=$checker run_tests "$build"
}

tools=("$@")
((${#tools[@]})) || tools=(address thread valgrind)
for tool in "${tools[@]}"; do
  say "$tool"
  if [[ $tool == valgrind ]]; then under_valgrind; else under_sanitizer "$tool"; fi
done

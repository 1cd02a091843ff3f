# shellcheck shell=bash disable=SC2154 # common.sh and vendors.sh are sourced first
# Builds and runs the C API's tests with the library's Rust instrumented too.

export TEST_INSTRUMENTED=1 ASAN_OPTIONS=allocator_may_return_null=1
export TSAN_OPTIONS=allocator_may_return_null=1:die_after_fork=0:halt_on_error=1

# run_tests LABEL
run_tests() {
  ctest --test-dir "$build" --label-regex "$1" --parallel "$(nproc)" --output-on-failure \
    --no-tests=error
}

need_rust_source() {
  local version
  version=$(rustc --version | cut -d' ' -f2)
  rust_source=$(rustc --print sysroot)/lib/rustlib/src/rust/library
  [[ -d $rust_source ]] && return
  rust_source=$cache/rust-src-$version/lib/rustlib/src/rust/library
  fetch_conda "rust-src-$version" --no-deps "rust-src=$version"
}

need_sanitizers() { install_packages clang-22 lld-22 libclang-rt-22-dev && need_rust_source; }

# instrument SANITIZER   Builds the crate for it, points $build at a folder of its own, and sets
# $options to what CMake needs there.
instrument() {
  local plain=$build target
  target=$(rustc --print host-tuple)
  build=$plain/$1
  # Globals are listed in arrays, since their section does not survive the partial link.
  local flags="-Zsanitizer=$1 -Zexternal-clangrt -Cllvm-args=-asan-globals-live-support=0"
  # The standard library is rebuilt as well, or ThreadSanitizer would not see its locks. The -Z
  # options are unstable, and RUSTC_BOOTSTRAP lets a stable toolchain take them.
  instrumented_archive() {
    RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$rust_source RUSTFLAGS="$flags -Cdebug-assertions" \
      CARGO_INCREMENTAL=0 quietly cargo rustc -Zbuild-std --locked --lib --crate-type staticlib \
      --target "$target" --no-default-features --target-dir "$plain/instrumented" "$@"
  }
  instrumented_archive --features capi,cuda,cuda-12000,hip
  instrumented_archive --package offload-openmp
  mkdir -p "$build"
  cp -p "$plain/instrumented/$target/debug/liboffload.a" "$build/crate.a"
  cp -p "$plain/instrumented/$target/debug/liboffload_openmp.a" "$build/openmp.a"
  # The sanitizer's runtime is in the program, so the libraries leave its symbols undefined. It
  # looks for libstdc++ only at the start, and the simulator comes later.
  # shellcheck disable=SC2034,SC2054 # the caller's; the commas are the linker's
  options=(-DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22
    -DCMAKE_C_FLAGS="-fsanitize=$1 -g" -DCMAKE_CXX_FLAGS="-fsanitize=$1 -g"
    -DCMAKE_C_STANDARD_LIBRARIES=-Wl,-z,undefs,--no-as-needed,-lstdc++
    -DOFFLOAD_RUST_ARCHIVE="$build/crate.a" -DOFFLOAD_OPENMP_ARCHIVE="$build/openmp.a"
    -DOFFLOAD_CARGO_TARGET_DIR="$plain/cargo")
}

# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# The numbers and layouts that we declare in Rust, against the C headers that have them too.

# ON: stock 19 22
test_ours_are_those_of_the_headers() {
  need "Rust" need_rust
  cached layouts rustc --edition 2024 "$tests/support/layouts.rs" \
    --cfg "sources=\"$(cat "$root"/crates/{ompt/src/abi,observer/src/shims}.rs | cksum)\""
  ./layouts >assertions.c
  "clang-$compiler" -fsyntax-only -isystem "$(openmp_headers "$compiler")" -I"$root/crates/observer" \
    -I"$root/include" -include omp-tools.h -include offload.h -include preload.h -include cuda_shim.h \
    assertions.c
}

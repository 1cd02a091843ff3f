# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# Our runtime can stand in for LLVM's at the link.

exports() { nm -D --defined-only "$1" | awk '{ sub(/@.*/, "", $3); print $3 }' | sort -u; }

# ON: ours 19 22
test_we_export_all_that_libomptarget_does() {
  exports "$our_runtime/liboffload_omp.so" >ours
  exports "$libraries/libomptarget.so" >theirs
  expect 1 '^__tgt_target_kernel$' theirs
  comm -13 ours theirs >out
  # Names that start with _Z are C++ variables, which only LLVM's own plugins use.
  expect 0 '^[^_]|^_[^Z]'
}

# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# Images that our runtime cannot run are refused with the reason.

# ON: ours 19 cuda
test_bitcode() {
  build ../errors/tidy.c -fopenmp-target-jit
  run_to_failure ./tidy
  expect 1 "which is bitcode, needs LLVM's runtime"
}

# ON: ours 22 hip
test_another_vendors_image() {
  device=cuda build ../errors/tidy.c
  run_to_failure OFFLOAD_BACKENDS=-cuda ./tidy
  expect 1 'no device runs its image for sm_80 \(cuda: '
}

test_code_object_version_4() {
  build ../errors/tidy.c -mcode-object-version=4
  run_to_failure ./tidy
  expect 1 'mcode-object-version=5'
}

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

# The kernel would run one iteration, or only one team's.
test_a_kernel_with_no_environment() {
  local names
  unset SIM_DEVICE_CODE
  build ../support/gpu.c
  for names in 's/_kernel_environment/_kernel_surrounding/g' 's/\(kernel\|dynamic\)_environment/\1_surrounding/g'; do
    LC_ALL=C sed "$names" gpu >renamed && chmod +x renamed
    run_to_failure ./renamed
    expect 1 'has no environment for its kernel'
    expect 0 '^launch __omp' driver.log
  done
}

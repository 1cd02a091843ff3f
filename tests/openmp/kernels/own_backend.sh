# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# A backend in C gets OpenMP's regions, if its triple suits the program's image.

# ON: ours 19 22
test_a_backend_in_c_comes_before_the_hosts_devices() {
  local example=OFFLOAD_BACKEND_LIBRARIES=$build/examples-c/libexample_backend.so
  expect_example_device_first "$example"
  run_profiled "$example" OMP_DEFAULT_DEVICE=4 ./counted
  expect_counted_work profiler
  expect 0 '^profiler device .*name=example device'
  build ../mapping/globals.c
  run "$example" OFFLOAD_BACKENDS=example ./globals
}

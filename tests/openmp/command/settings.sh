# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# The environment variables that our runtime reads.

# ON: ours 22
test_offloading_is_disabled() {
  build counted.c
  run OMP_TARGET_OFFLOAD=disabled LIBOMPTARGET_INFO=-1 ./counted
  expect 1 '^results 1101 1130 1100 1100$'
  expect 0 '^offload: '
}

test_the_default_device() {
  build counted.c
  run OMP_DEFAULT_DEVICE=2 LIBOMPTARGET_INFO=16 ./counted
  expect 12 '^offload: device 2: launching __omp_offloading_.* at .*counted.c:[0-9]+$'
}

test_a_bad_setting_is_named() {
  build counted.c
  run LIBOMPTARGET_INFO=all ./counted
  expect 1 '^offload: LIBOMPTARGET_INFO: "all" is not a decimal number'
}

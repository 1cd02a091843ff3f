# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# `offload trace` under a libomptarget that tells tools nothing of its devices.

build counted.c

# ON: plugin 15 16
test_the_example_plugin_gives_a_whole_trace_and_no_warning() {
  run offload trace --quiet -o t.json -- ./counted
  expect 0 '^offload: '
  same 12 "$(summary '.processes[0].kernels' t.json)"
}

# ON: plugin 16
test_without_that_plugin_it_says_why_nothing_came() {
  run LD_LIBRARY_PATH="$libraries" offload trace --quiet -o t.json -- ./counted
  expect 1 '^offload: .*no construct was seen.*no device callbacks'
}

# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# How `offload run` gets our runtime into a program, and what it says when it cannot.

# expect_unserved PATTERN COMMAND...
expect_unserved() {
  run_directly offload run -- "${@:2}"
  expect 1 "^offload: the command did not get our runtime: .*$1"
}

# ON: ours 22
test_an_rpath_is_overridden() {
  build counted.c -Wl,--disable-new-dtags,-rpath,"$libraries"
  runtime=none run_profiled LD_DEBUG=files offload run -- env ./counted
  expect_counted_work profiler
  expect 0 libLLVM
  expect_unserved --preload sh -c 'exec ./counted'
  runtime=none run_profiled offload run --preload -- sh -c 'exec ./counted'
  expect_counted_work profiler
}

test_programs_that_cannot_be_served_are_told_why() {
  printf '#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n' >plain.c
  cc -fopenmp plain.c -o gcc
  LD_LIBRARY_PATH='' expect_unserved "gcc's libgomp" ./gcc
  cc -fopenmp -static plain.c -o static
  expect_unserved "linked statically" ./static
  clang-22 -fopenmp -isystem "$(openmp_headers 22)" -L"$libraries" plain.c -o no_target
  expect_unserved "without offloading" ./no_target
}

test_an_installation_that_was_moved_still_traces() {
  build counted.c
  cp -r "$prefix" "moved elsewhere"
  run_directly "moved elsewhere/bin/offload" run --trace trace.json -- ./counted
  expect 1 '^ +3 .* in_a_loop, line 18$'
  expect 0 '^offload: '
  rm -r "moved elsewhere"
}

test_a_trace_has_regions_lines_and_variables() {
  build counted.c
  run_directly offload run -q --trace trace.json -- ./counted
  work_in_ranges trace.json >out
  expect 4 '^kernel,target nowait,without_waiting,35,,.*counted.c$'
  expect 4 '^[a-z]+,target,once,11,lane\[0:COUNT\],.*counted.c$'
  expect 60 .
}

# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# Each operation of support/counted.c reaches a profiler once.

# ON: ours all, plugin 15 16 19
test_a_profiler_hears_of_all_the_work() {
  build counted.c
  run_profiled ./counted
  expect_counted_work profiler
}

# ON: ours all
test_the_library_path_alone_selects_our_runtime() {
  build counted.c
  runtime=none run_profiled LD_LIBRARY_PATH="$our_runtime:$libraries" ./counted
  expect_counted_work profiler
}

# ON: stock 15 16 19 22
test_without_us_it_hears_nothing() {
  build counted.c
  run_profiled ./counted
  expect 1 '^results '
  expect 0 '^profiler '
}

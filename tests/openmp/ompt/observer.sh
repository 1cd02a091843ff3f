# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# liboffload_ompt.so beside stock libomptarget, alone and before another tool. The programs have no
# debug information, so kernels are named from their symbols.

both=OMP_TOOL_LIBRARIES=$observer:./tracing_tool.so

# build_with_tool SOURCE
build_with_tool() {
  build "$1" -g0
  build_tool tracing_tool.c
}

# ON: stock 19 22
test_profilers_hear_of_all_the_work() {
  build counted.c -g0
  run_profiled OMP_TOOL_LIBRARIES="$observer" ./counted
  expect_counted_work profiler
  expect 1 '^profiler device .* name=OpenMP device 0 '
  expect 1 '^profiler load size=[1-9]'
  expect 0 '^offload: '
  for function in once:1 in_a_loop:3 from_threads:4 without_waiting:4; do
    expect "${function#*:}" "^profiler kernel .* timing=host .*_${function%:*}_l[0-9]+$"
  done
}

test_kernels_are_named_however_the_code_loads_their_keys() {
  for options in -O0 "-O2 -s" "-O2 -fno-pic -no-pie"; do
    # shellcheck disable=SC2086 # they are separate options
    build counted.c -g0 $options
    run_profiled OMP_TOOL_LIBRARIES="$observer" ./counted
    expect 3 '^profiler kernel .*_in_a_loop_l[0-9]+$'
    expect 12 '^profiler kernel .*_l[0-9]+$'
  done
}

test_several_devices() {
  build ../routines/devices.c
  run_profiled OMP_TOOL_LIBRARIES="$observer" ./devices
  expect 4 '^profiler device '
  expect 12 '^profiler kernel '
}

test_dependences() {
  build ../kernels/dependences.c
  run_profiled OMP_TOOL_LIBRARIES="$observer" ./dependences
  expect 160 '^profiler kernel .*_main_l[0-9]+$'
}

callbacks() { lines '^callback ' | sed 's/ region=.*//' | sort; }

test_a_second_tool_keeps_its_callbacks_and_gains_a_trace() {
  build_with_tool counted.c
  for form in TOOL_PLAIN TOOL_EMI; do
    run_profiled $form=1 OMP_TOOL_LIBRARIES=./tracing_tool.so ./counted
    expect 0 '^(record|profiler) '
    alone=$(callbacks)

    run_profiled $form=1 "$both" ./counted
    expect_same "the callbacks" "$alone" "$(callbacks)"
    expect_counted_work record
    expect_counted_work profiler
    expect 12 '^record begin '
    expect 12 '^record end '
    expect_same "the regions' ids" "$(fields region 'callback kernel ')" "$(fields region 'record ')"
    expect 1 '^finalized with 0 buffers out$'
  done
}

# run_tracing NAME=VALUE...   Whatever the tool does to its trace, it loses nothing else.
run_tracing() {
  run_profiled "$@" "$both" ./counted
  expect_counted_work profiler
  expect 12 '^callback kernel '
  expect 1 '^finalized with 0 buffers out$'
}

test_buffers_that_are_absent_or_small() {
  build_with_tool counted.c
  run_tracing TOOL_BUFFER=0
  expect 0 '^record '
  run_tracing TOOL_BUFFER=7
  expect 0 '^record '
  # This has room for one record.
  run_tracing TOOL_BUFFER=110
  expect_counted_work record
  run_tracing TOOL_NULLS=1
  expect 11 '^record kernel '
}

test_a_tool_controls_its_trace() {
  build_with_tool counted.c
  run_tracing TOOL_CONTROL=pause
  expect 10 '^record kernel '
  run_tracing TOOL_CONTROL=stop
  expect 1 '^record kernel '
  run_tracing TOOL_CONTROL=kernels
  expect 12 '^record kernel '
  expect 1 '^record alloc '
  run_tracing TOOL_CONTROL=flush TOOL_BUFFER=100000
  expect_counted_work record
  sed -i '/^controlled/,$d' out
  expect 7 '^record '
}

test_the_observer_is_preloaded_with_a_tool_after_it() {
  build_with_tool counted.c
  run_profiled LD_PRELOAD="$observer:./tracing_tool.so" ./counted
  expect_counted_work record
  expect_counted_work profiler
}

test_outside_regions_too_a_record_has_the_tools_own_id() {
  build_with_tool endings.c
  run_profiled TOOL_EMI=1 "$both" ./endings memcpy
  expect 6 '^record (alloc|to-device|free) size=4 region=1[0-9]{6} '
  expect_same "the ids" "$(fields region 'callback (alloc|to-device|free) ')" "$(fields region 'record ')"
}

test_a_forked_child_delivers_none_of_its_parents_records() {
  build_with_tool endings.c
  run_profiled TOOL_BUFFER=100000 "$both" ./endings fork
  expect 1 '^record kernel '
}

test_a_second_tool_that_declines() {
  build_with_tool counted.c
  run_profiled TOOL_DECLINE=1 "$both" ./counted
  expect_counted_work profiler
  expect 0 '^(callback|record|finalized) '
}

test_a_missing_tool_is_named_and_the_next_one_runs() {
  build_with_tool counted.c
  run_profiled OMP_TOOL_LIBRARIES="$observer:./missing.so:./tracing_tool.so" ./counted
  expect 1 '^offload: .*missing.so'
  expect_counted_work record
}

test_without_libomp_so_it_says_why_nothing_came() {
  build counted.c -g0
  # An empty file hides any libomp.so that the system has.
  install -D /dev/null hidden/libomp.so
  run_profiled LD_LIBRARY_PATH="hidden:$libraries" OMP_TOOL_LIBRARIES="$observer" ./counted
  expect 0 '^profiler kernel '
  expect 1 '^offload: .*no construct was seen.*libomp.so'
}

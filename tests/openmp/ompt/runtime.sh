# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# What an OMPT tool gets from our runtime.

build_counted() {
  build counted.c
  build_tool tracing_tool.c
}

# expect_tool_saw_all CALLBACKS_PER_KERNEL
expect_tool_saw_all() {
  expect_counted_work record
  expect $((12 * $1)) '^callback kernel '
  expect 8 '^callback target kind=9 '
  expect 12 '^record begin '
  expect 12 '^record end '
  expect_same "the regions' ids" "$(fields region 'callback kernel ')" "$(fields region 'record ')"
  same $'callback finalize\nfinalized with 0 buffers out' "$(tail -n 2 out)"
}

# ON: ours 19 22
test_a_tool_that_is_listed() {
  build_counted
  run OMP_TOOL_LIBRARIES=./tracing_tool.so ./counted
  expect_tool_saw_all 1
}

test_a_preloaded_tool_with_emi_callbacks() {
  build_counted
  run TOOL_EMI=1 LD_PRELOAD=./tracing_tool.so ./counted
  expect_tool_saw_all 2
}

test_a_flush_from_within_a_buffer_callback() {
  build_counted
  run TOOL_REENTER=1 TOOL_BUFFER=250 OMP_TOOL_LIBRARIES=./tracing_tool.so ./counted
  expect_tool_saw_all 1
}

test_a_tool_that_is_compiled_into_the_program() {
  as=tool.o build_plain tracing_tool.c -c -D_GNU_SOURCE
  build counted.c tool.o
  run ./counted
  expect_tool_saw_all 1
  run TOOL_CONTROL=flush TOOL_BUFFER=100000 ./counted
  sed -i '/^controlled/,$d' out
  expect 7 '^record '
}

test_behind_the_observer_nothing_counts_twice() {
  build_counted
  run_profiled OMP_TOOL_LIBRARIES="$observer:./tracing_tool.so" ./counted
  expect_counted_work profiler
  expect_counted_work record
}

test_maps_loads_and_unloads() {
  build counted.c
  build_tool mapping_tool.c
  for form in TOOL_PLAIN TOOL_EMI; do
    run $form=1 OMP_TOOL_LIBRARIES=./mapping_tool.so ./counted
    expect 12 '^map '
    expect 12 '^map size=4000 flags=0x3 whole$'
    expect_same "loads and unloads" "$(lines '^load .* ELF$' | cut -d' ' -f2,3)" \
      "$(lines '^unload ' | cut -d' ' -f2,3)"
  done
}

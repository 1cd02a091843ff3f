# shellcheck shell=bash disable=SC2016,SC2154 # jq's variables, and the runner's
# LLVM 19's own CUDA plugin, with the edits of docs/keep-your-plugin.md. The driver is simulated.

need "LLVM's CUDA plugin with our adapter, which the suite builds" test -e "$adapted_libomptarget/edits"
stock=LD_LIBRARY_PATH=$stock_libomptarget:$simulator/cuda12:$libraries
LD_LIBRARY_PATH=$adapted_libomptarget:$simulator/cuda12:$libraries
export SIM_LENIENT=1
build gpu.c -gline-tables-only

# Copies of 8 and 16 bytes hold addresses, which differ by run.
driver_log() { sed -E 's/(size=(8|16)) hash=.*/\1/' driver.log; }

# ON: plugin 19 cuda
test_it_makes_the_same_launches_and_copies_watched_or_not() {
  local stock_log
  run_profiled "$stock" ./gpu
  expect 0 '^profiler '
  stock_log=$(driver_log)
  run ./gpu
  expect_same "the launches and copies" "$stock_log" "$(driver_log)"
  run_profiled ./gpu
  expect_same "those under a profiler" "$stock_log" "$(driver_log)"
  expect 7 '^profiler kernel .* timing=device .* name=__omp_offloading_'
  expect 2 '^profiler device '
  expect 2 '^profiler load '
}

test_a_trace_has_each_once_with_the_devices_times() {
  run SIM_KERNEL_US=20000 offload trace -q --hash -o t.json -- ./gpu
  same "$(sed -nE 's/^launch \S+ grid=(\S+) block=(\S+) .*/[[\1],[\2]]/p' driver.log | sort)" \
    "$(events t.json '.[] | select(.cat == "kernel").args | [.grid, .block]' | sort)"
  same "$(sed -nE 's/^copy .* size=([0-9]+).*/\1/p' driver.log | sort -n)" \
    "$(events t.json '.[] | select(.cat == "transfer").args.bytes' | sort -n)"
  same '["device"]' "$(events t.json 'map(select(.cat == "kernel" or .cat == "transfer").args.timing) | unique')"
  same 7 "$(events t.json 'map(select(.cat == "kernel" and .dur >= 19900 and .args.line > 0 and .args.range
    and (.name | contains("nvptx") | not))) | length')"
  same '[[1,0]]' "$(events t.json 'map(select(.args.direction == "peer").args | [.device, .peer])')"
  same true "$(events t.json 'map(select(.args.direction == "to_host").args | has("hash")) | length > 0 and all')"
}

test_nothing_leaks() {
  run "$stock" SIM_EXPECT_CLEAN=1 ./gpu
  run SIM_EXPECT_CLEAN=1 ./gpu
  run SIM_EXPECT_CLEAN=1 offload trace -q -o t.json -- ./gpu
  expect_same "the blocks that were allocated and freed" \
    "$(events t.json 'map(select(.cat == "alloc").args | [.address, .bytes]) | sort | .[]')" \
    "$(events t.json 'map(select(.cat == "free").args | [.address, .bytes]) | sort | .[]')"
}

test_threads_lose_no_record() {
  build ../../../benches/openmp/threads.c
  run_profiled SIM_DELAY_US=0 SIM_EXPECT_CLEAN=1 KMP_BLOCKTIME=0 ./threads 4 5
  expect 400 '^launch __omp_offloading_' driver.log
  expect 400 '^profiler kernel .* status=0 timing=device .* name=__omp_offloading_'
}

test_an_ompt_tool_gets_the_devices_times() {
  build_tool tracing_tool.c
  run_profiled OMP_TOOL_LIBRARIES="$observer:./tracing_tool.so" ./gpu
  expect 7 '^record kernel '
  expect_same "the kernels' times" "$(spans 'profiler kernel .*=__omp')" "$(spans 'record kernel')"
}

test_without_our_backend_the_times_are_the_hosts() {
  run_profiled OFFLOAD_BACKENDS=host ./gpu
  expect 2 '^profiler device .*name=CUDA device [01]$'
  expect 7 '^profiler kernel .* name=__omp_offloading_'
  expect 0 'timing=device'
}

test_the_plugins_own_error_texts_arrive() {
  attempt SIM_FAIL_FUNCTION=cuStreamCreate ./gpu
  ((status != 0))
  grep -q "the pool's create returned 1: Error in cuStreamCreate: .*SIMULATED" out
  attempt SIM_FAIL_FUNCTION=cuMemcpyDtoHAsync_v2 offload trace -q -- ./gpu
  ((status != 0))
  grep -q 'Error in cuMemcpyDtoHAsync.*SIMULATED' out
}

test_the_parser_refuses_an_image_for_a_later_gpu() {
  nm -D --undefined-only "$adapted_libomptarget"/libomptarget.so.19.* >out
  expect 1 ' binary_select@'
  cached later compile_for_gpu 19 sm_90 "$(find_source gpu.c)"
  attempt ./later
  ((status != 0))
  expect 1 'failure of target construct while offloading is mandatory'
  [[ ! -s driver.log ]]
}

test_clang_tidy() {
  need clang-tidy install_packages clang-tidy-22
  # Only our lines count. The analyser would spend its time in LLVM's, and their comments name
  # arguments in LLVM's style.
  clang-tidy-22 --quiet --config-file="$root/.clang-tidy" -p "$adapted_libomptarget" \
    --checks='-clang-analyzer-*,-bugprone-argument-comment' \
    --line-filter='[{"name":"offload_llvm.hpp"}]' --header-filter=offload_llvm "$adapted_libomptarget/cuda/src/rtl.cpp"
}

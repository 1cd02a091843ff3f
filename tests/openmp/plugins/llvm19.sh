# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# libomptarget 19, built from Debian's source with our plugins in it.

with_tools=OMP_TOOL_LIBRARIES=$observer:./tracing_tool.so

# ON: stock 19
test_another_version_is_refused_when_it_is_configured() {
  mkdir -p offload cmake/Modules
  echo 'set(LLVM_VERSION_MAJOR 21)' >cmake/Modules/LLVMVersion.cmake
  printf 'cmake_minimum_required(VERSION 3.20)\nproject(offload NONE)\n' >offload/CMakeLists.txt
  attempt cmake -S offload -B build \
    -DCMAKE_PROJECT_INCLUDE="$prefix/lib/cmake/Offload/OffloadLibomptarget.cmake"
  ((status != 0))
  expect 1 'is for libomptarget 19, but this is LLVM 21'
}

# Prints the command with which LLVM's build compiles our plugin, without its files.
plugin_command() {
  ninja -C "$our_libomptarget" -t commands omptarget | sed -n 's/ -MD .*llvm19.cpp$//p' | grep .
}

# ON: plugin 19
test_our_header_compiles_before_and_after_llvms() {
  local compile header="-include offload.h" theirs="-include omptarget.h -include PluginInterface.h"
  compile="$(plugin_command) -Werror -fsyntax-only -xc++ /dev/null"
  bash -c "$compile $header $theirs"
  bash -c "$compile $theirs $header"
}

test_clang_tidy() {
  need clang-tidy install_packages clang-tidy-22
  flags=$(plugin_command | cut -d' ' -f2- | sed 's/ -I/ -isystem /g')
  bash -c "clang-tidy-22 --quiet \"\$0\" -- $flags" "$root/plugins/libomptarget/llvm19.cpp"
}

test_with_the_observer_each_operation_appears_once() {
  build counted.c
  build_tool tracing_tool.c
  run_profiled "$with_tools" ./counted
  expect_counted_work profiler
  expect_counted_work record
  expect 1 '^profiler device '
  expect 1 '^profiler load '
  expect_same "the backend's times and the records'" \
    "$(spans 'profiler (kernel|to-)')" "$(spans 'record (kernel|to-)')"
}

test_a_backend_in_c_comes_before_the_hosts_devices() {
  local example=OFFLOAD_BACKEND_LIBRARIES=$build/examples-c/libexample_backend.so
  expect_example_device_first "$example"
  build ../routines/devices.c
  run_profiled "$example" OFFLOAD_HOST_DEVICES=3 ./devices
  expect 4 '^profiler device '
  expect 1 '^profiler device .*name=example device'
}

test_the_plugin_for_the_host_loads_no_gpu_driver() {
  build counted.c
  run_profiled LD_DEBUG=libs LD_DEBUG_OUTPUT=loader ./counted
  expect_counted_work profiler
  cat loader.* >out
  expect 1 'find library=liboffload.so'
  expect 0 'find library=lib(cuda|amdhip64)'
}

# libomptarget's own copies of 16 bytes hold device addresses, which differ by run. Those of 8 bytes
# make the arrays of constructors and destructors, which our backend does earlier, so they are counted.
driver_log() { sed -E '/^copy .* size=8 /d; s/(size=16) hash=.*/\1/' driver.log; }
small_copies() { lines '^copy .* size=8 ' driver.log | wc -l; }

# compare_with_stock [NAME=VALUE...] PROGRAM   Both plugins run on the simulated CUDA 12.
compare_with_stock() {
  local stock_log stock_small_copies
  LD_LIBRARY_PATH=$simulator/cuda12:$LD_LIBRARY_PATH
  run_profiled LD_LIBRARY_PATH="$stock_libomptarget:$LD_LIBRARY_PATH" SIM_LENIENT=1 "$@"
  expect 0 '^profiler '
  stock_log=$(driver_log) stock_small_copies=$(small_copies)
  run_profiled "$@"
  expect 7 '^profiler kernel .* timing=device .* name=__omp_offloading_'
  expect_same "the launches and copies" "$stock_log" "$(driver_log)"
  (($(small_copies) <= stock_small_copies)) || fail "we make more copies of 8 bytes"
  expect 4 '^launch nvptx.device.(init|fini) ' driver.log
}

# ON: plugin 19 cuda
test_a_cubin_gets_the_launches_and_copies_of_llvms_plugin() {
  build gpu.c
  compare_with_stock ./gpu
  compare_with_stock OMP_NUM_TEAMS=5 OMP_TEAMS_THREAD_LIMIT=64 LIBOMPTARGET_STACK_SIZE=4096 ./gpu
}

test_so_does_bitcode_that_is_compiled_as_it_runs() {
  build gpu.c -fopenmp-target-jit
  # The simulator has no code for an image that is made at run time, so its kernels do nothing.
  unset SIM_DEVICE_CODE
  PATH=$PATH:$cache/nvcc12/bin compare_with_stock ./gpu
}

test_ompt_records_carry_the_devices_times() {
  build gpu.c
  build_tool tracing_tool.c
  run_profiled "$with_tools" ./gpu
  expect 7 '^record kernel '
  expect 7 '^profiler kernel .* timing=device .* name=__omp_offloading_'
  expect_same "the kernels' times" "$(spans 'profiler kernel .*=__omp')" "$(spans 'record kernel')"
}

#!/usr/bin/env bash
# libomptarget 19, built from Debian's source with our plugins in it.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/openmp_tests.sh
source "$root/scripts/lib/openmp_tests.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"

test_other_version() {
  local tree=$built/llvm-21
  mkdir -p "$tree"/{offload,cmake/Modules}
  echo 'set(LLVM_VERSION_MAJOR 21)' >"$tree/cmake/Modules/LLVMVersion.cmake"
  printf 'cmake_minimum_required(VERSION 3.20)\nproject(offload NONE)\n' \
    >"$tree/offload/CMakeLists.txt"
  try "another version is refused when it is configured" bash -c '! "$@"' - \
    cmake -S "$tree/offload" -B "$tree/build" \
    -DCMAKE_PROJECT_INCLUDE="$build/prefix/lib/cmake/Offload/OffloadLibomptarget.cmake"
  expect 1 'is for libomptarget 19, but this is LLVM 21'
}

# The command with which LLVM's build compiles our plugin, without its files.
plugin_command() {
  ninja -C "$our_libomptarget" -t commands omptarget | sed -n 's/ -MD .*llvm19.cpp$//p'
}

test_with_clang_tidy() {
  local flags
  install_packages clang-tidy-22 || { skip "clang-tidy on the plugin" && return; }
  flags=$(plugin_command | cut -d' ' -f2- | sed 's/ -I/ -isystem /g')
  try "clang-tidy" bash -c "clang-tidy-22 --quiet \"\$0\" -- $flags" \
    "$root/plugins/libomptarget/llvm19.cpp"
}

test_header_order() {
  local compile header="-include offload.h" theirs="-include omptarget.h -include PluginInterface.h"
  compile="$(plugin_command) -Werror -fsyntax-only -xc++ /dev/null"
  try "offload.h compiles before LLVM's headers" bash -c "$compile $header $theirs"
  try "and after them" bash -c "$compile $theirs $header"
}

test_llvm_suite() {
  local log=$built/loads count
  local environment="LD_LIBRARY_PATH=$ours OFFLOAD_PROFILER=$built/load_profiler.so LOAD_LOG=$log"
  ln -sf "$libraries/libomptarget.devicertl.a" "$our_libomptarget"
  : >"$log"
  start_case "LLVM's own host suite"
  output=$(env -u OMP_TARGET_OFFLOAD CHECK_OPENMP_ENV="$environment" \
    ninja -C "$our_libomptarget" check-libomptarget-x86_64-pc-linux-gnu 2>&1) || true
  # With LLVM's own host plugin 133 pass, and these four fail unless there are more cores.
  expect 1 '^ *Passed *: +13[3-7] '
  output=$(lines '^FAIL: ' | grep -vE 'api/ompx_3d\.c(pp)? |offloading/thread_state_[12]\.c ') || true
  expect 0 '^FAIL: '
  # The rest load none, as most have no region to run.
  count=$(sort -u "$log" | wc -l)
  ((count >= 110)) || fail "only $count of its programs loaded an image through the library"
}

spans() { lines "^$1" | grep -o 'span=[0-9-]*' | sort; }

test_with_ompt_tool() {
  try "with the OMPT tool, each operation appears once" LD_LIBRARY_PATH="$ours" "$with_tools" \
    "$programs/counted"
  expect_counted_work profiler
  expect_counted_work record
  expect 1 '^profiler device '
  expect 1 '^profiler load '
  expect_same "the backend's times and the records'" \
    "$(spans 'profiler (kernel|to-)')" "$(spans 'record (kernel|to-)')"
}

# run_on_simulator TITLE LIBRARY_PATH NAME=VALUE... PROGRAM   Sets $driver_log.
run_on_simulator() {
  rm -f "$built/driver.log"
  try "simulated CUDA: $1" LD_LIBRARY_PATH="$2:$build/c-tests/simulator/cuda12" \
    SIM_LOG="$built/driver.log" "${@:3}"
  # libomptarget's own copies of 8 and 16 bytes hold device addresses, which differ by run.
  driver_log=$(sed -E 's/(size=(8|16)) hash=.*/\1/' "$built/driver.log")
}

# compare_with_stock TITLE NAME=VALUE... PROGRAM
compare_with_stock() {
  local stock_log
  run_on_simulator "$1, LLVM's plugin" "$stock" SIM_LENIENT=1 "${@:2}"
  expect 0 '^profiler '
  stock_log=$driver_log
  run_on_simulator "$1, ours" "$ours" "${@:2}"
  expect 7 '^profiler kernel .* timing=device .* name=__omp_offloading_'
  expect_same "the launches and copies" "$stock_log" "$driver_log"
  output=$driver_log
  expect 4 '^launch nvptx.device.(init|fini) '
}

test_cuda() {
  local nvptx=(clang-19 -O2 -fopenmp -fopenmp-targets=nvptx64-nvidia-cuda -Xopenmp-target
    -march=sm_80 -foffload-lto -nogpulib -isystem "$(openmp_headers 19)"
    -L"$libraries" "$sources/gpu.c" -lomptarget.devicertl)
  PATH=$PATH:$cache/nvcc12/bin
  quietly "${nvptx[@]}" -o "$programs/gpu"
  quietly "${nvptx[@]}" -fopenmp-target-jit -o "$programs/gpu-jit"

  compare_with_stock "a cubin" "$programs/gpu"
  compare_with_stock "limits from the environment" OMP_NUM_TEAMS=5 OMP_TEAMS_THREAD_LIMIT=64 \
    LIBOMPTARGET_STACK_SIZE=4096 "$programs/gpu"
  compare_with_stock "bitcode, compiled as it runs" "$programs/gpu-jit"

  quietly "${nvptx[@]/gpu.c/driver_use.c}" -o "$programs/driver_use"
  run_on_simulator "beside the program's own use of the driver" "$ours" "$programs/driver_use" plugin

  run_on_simulator "OMPT records carry the device's times" "$ours" "$with_tools" "$programs/gpu"
  expect 7 '^record kernel '
  expect 7 '^profiler kernel .* timing=device .* name=__omp_offloading_'
  expect_same "the kernels' times" "$(spans 'profiler kernel .*=__omp')" "$(spans 'record kernel')"
}

build_with_simulator
install_project
if ! libraries=$(openmp_libraries 19) || ! build_both_libomptargets -O0; then
  skip "our plugins in libomptarget 19: it cannot be built"
  exit
fi
ours=$our_libomptarget:$libraries stock=$stock_libomptarget:$libraries programs=$built/19
with_tools=OMP_TOOL_LIBRARIES=$build/prefix/lib/liboffload_ompt.so:$programs/tracing_tool.so
build_programs 19
build_tracing_tool 19

test_other_version
test_header_order
test_with_clang_tidy
try_conformance 19 LD_LIBRARY_PATH="$ours"
try_queues 19 small 0 LD_LIBRARY_PATH="$ours"
try_queues 19 small 1 LD_LIBRARY_PATH="$ours" ALSO_KERNELS=1
try "dlclose" LD_LIBRARY_PATH="$ours" "$programs/opens_library" "$programs/library" close
expect 4 '^profiler kernel '
test_with_ompt_tool
if fetch_conda nvcc12 cuda-nvcc-tools=12.4; then
  test_cuda
else
  skip "our CUDA plugin on the simulated driver: no ptxas and nvlink"
fi
test_llvm_suite
finish

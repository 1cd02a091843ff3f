#!/usr/bin/env bash
# `offload run` with programs for NVIDIA's and AMD's GPUs, on the simulated drivers.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/runtime_tests.sh
source "$root/scripts/lib/runtime_tests.sh"
# shellcheck source=scripts/lib/gpu_kit.sh
source "$root/scripts/lib/gpu_kit.sh"

kit=$built/gpu-kit programs=$built/gpu
log=$programs/driver.log
# libomp's warning that a host kernel has too few cores would land in the middle of a tool's line.
export SIMULATED=1 SIM_HOST_IMAGES=$programs KMP_WARNINGS=0

# compile VERSION BACKEND SOURCE [NAME OPTION...]   For the host it is the image that is wanted.
# shellcheck disable=SC2317 # in_parallel calls it
compile() {
  local name=$programs/${4:-$(basename "$3" .c)}-$1 options=(-DROUNDS=100 "${@:5}")
  case $2 in
  cuda) compile_for_gpu "$1" sm_80 "$3" "${options[@]}" -o "$name-$2" ;;
  hip) compile_for_gpu "$1" gfx90a "$3" "${options[@]}" -o "$name-$2" ;;
  host)
    compile_openmp "$1" -fuse-ld=lld -fopenmp-extensions "$3" "${options[@]}" -o "$name-$2"
    mv "$("$offload" extract -f -o "$programs" "$name-$2")" "$name.so"
    ;;
  esac
}

compile_programs() {
  local version source backend
  prepare_kit "$kit" sm_80 gfx90a
  rm -rf "$programs" && mkdir "$programs"
  tar -C "$programs" -xf "$kit/offload.tar.xz" --strip-components=2 ./programs
  {
    kit_programs | while read -r version source; do command_line compile "$version" host "$source"; done
    for backend in host cuda hip; do command_line compile 22 "$backend" "$own_sources/driver_use.c"; done
    for backend in host cuda; do command_line compile 22 "$backend" "$own_sources/tidy.c"; done
    for version in 19 22; do command_line compile "$version" cuda "$sources/gpu.c"; done
    command_line compile 19 cuda "$own_sources/tidy.c" bitcode -fopenmp-target-jit
    command_line compile 22 hip "$own_sources/tidy.c" version4 -mcode-object-version=4
    command_line compile 22 hip "$own_sources/libc_user.c"
    command_line compile 22 hip "$own_sources/kernels.c" unoptimised -O0 -g
  } | in_parallel
  ln -s kernels-22.so "$programs/unoptimised-22.so"
}

# use_driver VERSION BACKEND
use_driver() {
  local -A fronts=([cuda]=cuda13 [hip]=hip6)
  LD_LIBRARY_PATH=$build/c-tests/simulator/${fronts[$2]}:$(openmp_libraries "$1")
  export LD_LIBRARY_PATH
  rm -f "$log"
}

# simulate VERSION BACKEND PROGRAM [NAME=VALUE...]
simulate() {
  use_driver "$1" "$2"
  run "simulated $2, clang $1: $3" SIM_LOG="$log" "${@:4}" "$programs/$3-$1-$2"
}

# An argument that is a function's address differs by run.
driver_log() { sed -E 's/0x7f[0-9a-f]{10}/function/' "$log"; }

# compare_with_stock VERSION PROGRAM [NAME=VALUE...]
compare_with_stock() {
  local program=$programs/$2-$1-cuda settings=(SIM_LOG="$log" "${@:3}") stock_log
  use_driver "$1" cuda
  try "simulated cuda, clang $1: $2 ${*:3}, on LLVM's runtime" SIM_LENIENT=1 "${settings[@]}" "$program"
  expect 0 '^profiler '
  stock_log=$(driver_log) && rm "$log"
  run "and on ours" "${settings[@]}" "$program"
  output=$(driver_log)
  expect_same "the launches" "$(grep '^launch ' <<<"$stock_log" | sort)" "$(lines '^launch ' | sort)"
  (($(grep -c '^copy ' <<<"$output") <= $(grep -c '^copy ' <<<"$stock_log"))) || fail "more copies"
}

test_backend() {
  local version expected trace=$programs/trace.json
  for version in 19 22; do
    simulate "$version" "$1" mapping
    simulate "$version" "$1" kernels SIM_PCIE_ATOMICS=0
    output=$(<"$log")
    expect 4 '^launch (amdgcn|nvptx).device.(init|fini) grid=1,1,1 block=1,1,1 '
    expect 1 '^launch .*_no_teams_runs_once_l[0-9]+ grid=1,1,1 '
    expect 1 '^launch .*_bare_kernel_runs_l[0-9]+ grid=3,1,1 block=96,1,1 '
    expect 1 '^launch .*_dynamic_shared_memory_l[0-9]+ .* shared=4096 '
  done
  simulate 22 "$1" routines
  simulate 22 "$1" driver_use
  # To the simulator every kernel writes all that it is given, and these only read.
  simulate 22 "$1" threads SIM_LENIENT=1
  run "generated programs, on the host's devices" "$programs/generated-22-host" 1 20
  expected=$output
  run "simulated $1: the same" SIM_DELAY_US=20 "$programs/generated-22-$1" 1 20
  expect_same "the results" "$expected" "$output"

  simulate 22 "$1" kernels OFFLOAD_PROFILER="$built/log_profiler.so" TOOL_EMI=1 \
    OMP_TOOL_LIBRARIES="$programs/tracing_tool.so"
  expect 0 '^profiler (kernel|to-device|to-host) .* timing=host '
  # At exit the profiler is detached before the destructors run.
  expect_same "the times of profilers and of OMPT" "$(spans 'profiler (kernel|to-)')" \
    "$(comm -12 <(spans 'profiler (kernel|to-)') <(spans 'record (kernel|to-)'))"
  expect 1 '^finalized with 0 buffers out$'
  output=$(grep -F -f <(lines '^record begin ' | grep -o 'region=[0-9]*' | sed 's/$/ /') <<<"$output")
  expect 28 '^record kernel '
  expect 16 '^record to-host size=8 '

  # A nowait region's copy back is made after its thread has left it, and is still its own.
  try "simulated $1: a trace" OFFLOAD_PROFILER= "$offload" run -q --trace "$trace" -- "$programs/kernels-22-$1"
  output=$(work_in_ranges "$trace")
  expect 12 '^kernel,target nowait,'
  expect 24 '^transfer,target nowait,'
}

spans() { lines "^$1" | grep -o 'span=[0-9-]*' | sort; }

# As it would be copied to another machine, where no compiler is on PATH.
test_kit() {
  local moved="$built/kit elsewhere" tool
  rm -rf "$moved" "$built/tools" && cp -a "$kit" "$moved" && mkdir "$built/tools"
  for tool in bash cut dirname env getconf grep head mkdir mktemp rm sed tail tar tee timeout uname xz; do
    ln -s "$(command -v "$tool")" "$built/tools"
  done
  try "the kit of scripts/gpu.sh, on both simulated drivers" OFFLOAD_PROFILER= PATH="$built/tools" \
    LD_LIBRARY_PATH="$build/c-tests/simulator/cuda13:$build/c-tests/simulator/hip6" SIM_DELAY_US=0 \
    SIM_LENIENT=1 SIM_KERNELS="$build/c-tests/simulator/libstand_ins.so" "$moved/run.sh" "$built/report.txt"
  output=$(<"$built/report.txt")
  expect 1 'SIMULATED'
  # LLVM's runtime reaches AMD's GPUs through HSA, which is not simulated.
  expect 1 '^19 passed, 0 failed, 1 skipped'
  expect 5 '^[a-z].* [0-9.]+ +[0-9.]+$'
  (($(du -sm "$kit" | cut -f1) < 60)) || fail "it has 60 MB or more"

  try "and with no GPU" OFFLOAD_PROFILER= LD_LIBRARY_PATH="$build/c-tests/simulator/cuda13:$build/c-tests/simulator/hip6" \
    SIM_INIT_CODE=100 bash -c '! "$@"' - "$kit/run.sh" "$built/report.txt"
  expect 1 '^FAILED +no GPU was found'
}

test_refusals() {
  use_driver 19 cuda
  run_to_failure "bitcode" "$programs/bitcode-19-cuda"
  expect 1 "which is bitcode, needs LLVM's runtime"
  use_driver 22 hip
  run_to_failure "another vendor's image" OFFLOAD_BACKENDS=-cuda "$programs/tidy-22-cuda"
  expect 1 'no device runs its image for sm_80 \(cuda: '
  run_to_failure "code object version 4" "$programs/version4-22-hip"
  expect 1 'mcode-object-version=5'
  run_to_failure "LLVM's GPU libc" "$programs/libc_user-22-hip"
  expect 1 "GPU libc.*LLVM's runtime"
  run "but not its unused client, at -O0" \
    "$programs/unoptimised-22-hip"
  run_to_failure "which is named if a kernel faults" \
    SIM_FAIL_CALL=400 SIM_FAIL_CODE=700 "$programs/unoptimised-22-hip"
  expect 1 "if it calls LLVM's GPU libc"
}

test_the_simulators_rules() {
  local case version image
  cc -Wall -Wextra -Werror -I"$root/include" "$own_sources/breaches.c" -L"$build/prefix/lib" \
    -loffload -Wl,-rpath,"$build/prefix/lib" -o "$programs/breaches"
  use_driver 22 hip
  for case in "none:all is well" "kind:within the load" "stack:dynamic stack" "timer:timer's rate" \
    "environment:not written" "parallelism:parallelism is wrong" "table:not sorted" "heap:the heap" \
    "constructors:before constructors" "twice:run twice" "destructors:before its destructors" \
    "wavefronts:too few wavefronts" "reduction:no launch environment" "counters:not zero" \
    "buffer:too small" "block:320" "hostcall:401" "version:version 4"; do
    [[ $case == version:* ]] && version=22 || version=19
    image=$("$offload" extract -f -o "$programs" "$programs/kernels-$version-hip")
    try "the simulator, with this rule broken: ${case%%:*}" OFFLOAD_PROFILER= SIM_PCIE_ATOMICS=0 \
      bash -c '"$@" || echo refused' - "$programs/breaches" "$image" "${case%%:*}"
    expect 1 "${case#*:}"
    expect "$([[ $case == none:* ]] && echo 0 || echo 1)" '^refused$'
  done
}

build_with_simulator
cmake --install "$build" --prefix "$build/prefix" >/dev/null
install_packages jq
need_gpu_compilers || { skip "OpenMP on simulated GPUs: no compilers for them" && exit; }
compile_programs
build_profilers
compile_tool "$sources/tracing_tool.c" "$programs/tracing_tool.so"

for version in 19 22; do
  compare_with_stock "$version" gpu
  compare_with_stock "$version" gpu OMP_NUM_TEAMS=5 OMP_TEAMS_THREAD_LIMIT=64
  compare_with_stock "$version" kernels
done
test_backend cuda
test_backend hip
test_kit
test_refusals
test_the_simulators_rules
use_driver 22 cuda
test_failing_calls 16 SIM_DELAY_US=2000 "$programs/tidy-22-cuda"
finish

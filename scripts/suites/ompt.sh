#!/usr/bin/env bash
# liboffload_ompt.so beside stock libomptarget 19 and 22, alone and before another tool.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/openmp_tests.sh
source "$root/scripts/lib/openmp_tests.sh"

install_project
ours=$build/prefix/lib/liboffload_ompt.so

test_profilers() {
  local function
  try "$version: profilers hear of all the work" OMP_TOOL_LIBRARIES="$ours" "$programs/counted"
  expect_counted_work profiler
  expect 1 '^profiler device .* name=OpenMP device 0 '
  expect 1 '^profiler load size=[1-9]'
  expect 0 '^offload: '
  for function in once:1 in_a_loop:3 from_threads:4 without_waiting:4; do
    expect "${function#*:}" "^profiler kernel .* timing=host .*_${function%:*}_l[0-9]+$"
  done

  try "$version: several devices" OMP_TOOL_LIBRARIES="$ours" "$programs/devices"
  expect 4 '^profiler device '
  expect 12 '^profiler kernel '
  try "$version: dependences" OMP_TOOL_LIBRARIES="$ours" "$programs/dependences"
  expect 160 '^profiler kernel .*_main_l[0-9]+$'
  try "$version: a shared library" OMP_TOOL_LIBRARIES="$ours" "$programs/opens_library" \
    "$programs/library"
  expect 2 '^profiler kernel .*_count_call_l[0-9]+$'
  expect 2 '^profiler kernel .*_doubled_l[0-9]+$'
}

callbacks() { lines '^callback ' | sed 's/ region=.*//' | sort; }
regions_of() { lines "^$1 " | grep -o 'region=[0-9]*' | sort -u; }

# test_second_tool FORM [NAME=VALUE...]
test_second_tool() {
  local alone
  try "$version: alone, a tool with $1 callbacks gets no trace" "${@:2}" OMP_TOOL_LIBRARIES="$tool" \
    "$programs/counted"
  expect 0 '^(record|profiler) '
  alone=$(callbacks)

  try "$version: after ours it keeps its callbacks, and gets one" "${@:2}" \
    OMP_TOOL_LIBRARIES="$ours:$tool" "$programs/counted"
  expect_same "the callbacks" "$alone" "$(callbacks)"
  expect_counted_work record
  expect_counted_work profiler
  expect 12 '^record begin '
  expect 12 '^record end '
  expect_same "the regions' ids" "$(regions_of 'callback kernel')" "$(regions_of record)"
  expect 1 '^finalized with 0 buffers out$'
}

# try_tracing TITLE NAME=VALUE...   Whatever the tool does to its trace, it loses nothing else.
try_tracing() {
  try "$version: $1" "${@:2}" OMP_TOOL_LIBRARIES="$ours:$tool" "$programs/counted"
  expect_counted_work profiler
  expect 12 '^callback kernel '
  expect 1 '^finalized with 0 buffers out$'
}

test_trace_control() {
  try_tracing "no buffer" TOOL_BUFFER=0
  expect 0 '^record '
  try_tracing "a buffer too small for a record" TOOL_BUFFER=7
  expect 0 '^record '
  try_tracing "a buffer for one record" TOOL_BUFFER=110
  expect_counted_work record
  try_tracing "null devices, and a null buffer" TOOL_NULLS=1
  expect 11 '^record kernel '
  try_tracing "pause" TOOL_CONTROL=pause
  expect 10 '^record kernel '
  try_tracing "stop" TOOL_CONTROL=stop
  expect 1 '^record kernel '
  try_tracing "kernels only" TOOL_CONTROL=kernels
  expect 12 '^record kernel '
  expect 1 '^record alloc '
  try_tracing "flush" TOOL_CONTROL=flush TOOL_BUFFER=100000
  expect_counted_work record
  output=$(sed '/^controlled/,$d' <<<"$output")
  expect 7 '^record '
}

test_deployments() {
  try "$version: ours preloaded, and a tool after it" LD_PRELOAD="$ours:$tool" "$programs/counted"
  expect_counted_work record
  expect_counted_work profiler

  try "$version: outside regions too, a record has the tool's own id" TOOL_EMI=1 \
    OMP_TOOL_LIBRARIES="$ours:$tool" "$programs/endings" memcpy
  expect 6 '^record (alloc|to-device|free) size=4 region=1[0-9]{6} '
  expect_same "the ids" "$(regions_of 'callback (alloc|to-device|free)')" "$(regions_of record)"

  try "$version: a forked child delivers none of its parent's records" TOOL_BUFFER=100000 \
    OMP_TOOL_LIBRARIES="$ours:$tool" "$programs/endings" fork
  expect 1 '^record kernel '
}

test_mishaps() {
  try "$version: a second tool that declines" TOOL_DECLINE=1 OMP_TOOL_LIBRARIES="$ours:$tool" \
    "$programs/counted"
  expect_counted_work profiler
  expect 0 '^(callback|record|finalized) '

  try "$version: a missing tool is named, and the next one runs" \
    OMP_TOOL_LIBRARIES="$ours:$built/missing.so:$tool" "$programs/counted"
  expect 1 '^offload: .*missing.so'
  expect_counted_work record

  # An empty file hides any libomp.so that the system has.
  install -D /dev/null "$built/hidden/libomp.so"
  try "$version: without libomp.so, it says why nothing came" \
    LD_LIBRARY_PATH="$built/hidden:$libraries" OMP_TOOL_LIBRARIES="$ours" "$programs/counted"
  expect 0 '^profiler kernel '
  expect 1 '^offload: .*no device was seen.*libomp.so'
}

for version in 19 22; do
  if ! libraries=$(openmp_libraries "$version"); then
    skip "the OMPT tool beside libomptarget $version: no clang-$version"
    continue
  fi
  export LD_LIBRARY_PATH=$libraries
  build_programs "$version"
  build_tracing_tool "$version"
  programs=$built/$version tool=$built/$version/tracing_tool.so
  "clang-$version" -fsyntax-only -isystem "$(openmp_headers "$version")" "$sources/ompt_abi_test.c"

  test_profilers
  test_second_tool plain
  test_second_tool EMI TOOL_EMI=1
  test_trace_control
  test_deployments
  test_mishaps
done
finish

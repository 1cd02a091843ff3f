#!/usr/bin/env bash
# `offload run`: programs from clang 19, 22 and 23 on our OpenMP runtime, on the host's devices.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/runtime_tests.sh
source "$root/scripts/lib/runtime_tests.sh"
# shellcheck source=scripts/lib/llvm_suite.sh
source "$root/scripts/lib/llvm_suite.sh"

# Those of the suite that can run on a host.
LLVM_HOST_TESTS=137

# compile VERSION SOURCE OUTPUT [OPTION...]   conda-forge's clang 23 lacks the tools that package
# and link device code, so it borrows those of 22.
compile() {
  local options=(-O1 -g -fopenmp-extensions) link=(-fuse-ld=lld -o "$3" "${@:4}")
  [[ $2 != *.cpp ]] || link+=(-lstdc++)
  if (($1 < 23)); then
    compile_openmp "$1" "${options[@]}" "$2" "${link[@]}"
  else
    "$cache/clang23/bin/clang-23" --no-default-config -B/usr/lib/llvm-22/bin "${options[@]}" -fPIC \
      -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -isystem "$(openmp_headers 22)" -c "$2" -o "$3.o"
    compile_openmp 22 "$3.o" "${link[@]}"
  fi
}

compile_programs() {
  local source name options
  mkdir -p "$programs"
  for source in "$sources"/{arguments,counted,dependences,devices,exits,globals}.c \
    "$sources"/{library,opens_library,teams}.c "$own_sources"/objects.cpp \
    "$own_sources"/{cancelled,forks,generated,mapping,mistakes,routines,threads,tidy,unified}.c; do
    name=$(basename "${source%.*}")
    [[ $programs/$name -nt $source ]] && continue
    [[ $name == library ]] && options=(-shared -fPIC) || options=()
    command_line compile "$version" "$source" "$programs/$name" "${options[@]}"
  done | in_parallel
}

test_programs() {
  local program
  try_conformance "run-$version" LD_LIBRARY_PATH="$runtime:$libraries"
  for program in mapping objects unified; do
    run "$version: $program" "$programs/$program"
    expect 0 .
  done
  run "$version: routines" "$programs/routines"
  expect 5 '^offload: omp_target_'
  run "$version: a thread that is cancelled" LIBOMPTARGET_INFO=16 "$programs/cancelled"
  expect 1 '^offload: device 0: launching '
  expect 1 '^offload: omp_target_alloc'
  run "$version: forked children" "$programs/forks"
  expect 1 '^offload: '
  expect 1 'forks.c:[0-9]+: .*belongs to the parent of this process$'
  run "$version: threads, beside dlopen and dlclose" "$programs/threads" "$programs/library"
}

# There is no stock 23, so its programs must agree with 22's.
test_generated_programs() {
  local expected
  try "$version: generated programs, on LLVM's runtime" \
    "$built/run-$((version < 23 ? version : 22))/generated" 1 500
  expect 500 '^seed '
  expected=$output
  run "$version: and on ours" "$programs/generated" 1 500
  expect_same "the results" "$expected" "$output"
}

line_of() { grep -n "/\* $1 \*/" "$own_sources/mistakes.c" | cut -d: -f1; }

test_mistakes() {
  run_to_failure "$version: a section that sticks out of a mapping" "$programs/mistakes" overlap
  expect 1 "mistakes.c:$(line_of second): samples\[40:20\] .* samples\[0:50\] .*:$(line_of first)$"
  run_to_failure "$version: absent data" "$programs/mistakes" absent
  expect 1 "update at .*mistakes.c:$(line_of absent): samples .* must be present"
  run_to_failure "$version: no such device" "$programs/mistakes" device
  expect 1 "mistakes.c:$(line_of 'no such device'): there is no device 40"
  run_to_failure "$version: record and replay" "$programs/mistakes" replay
  expect 1 '__tgt_activate_record_replay is for record and replay'
  run_to_failure "$version: an unknown version" "$programs/mistakes" version
  expect 1 'kernel arguments of version 77'
}

test_symbols() {
  exports() { nm -D --defined-only "$1" | awk '{ sub(/@.*/, "", $3); print $3 }' | sort -u; }
  start_case "$version: all that LLVM's library exports"
  output=$(comm -13 <(exports "$runtime/liboffload_omp.so") <(exports "$libraries/libomptarget.so"))
  # Those are C++ variables that only its own plugins use.
  expect 0 '^[^_]|^_[^Z]'
}

test_llvm_suite() {
  local work=$built/llvm-suite-$version receipt=$built/receipt exempt program
  start_case "$version: LLVM's own host suite"
  : >"$receipt"
  exempt=$(awk -v version="$version" '$1 ~ version { print $2 }' "$own_sources/llvm-exemptions.txt")
  output=$(run_llvm_suite "$version" "$runtime" "$work" ":: ($(paste -sd'|' <<<"$exempt"))$" \
    OFFLOAD_RUN_RECEIPT="$receipt")
  output=$(grep -v '^UNSUPPORTED ' <<<"$output")
  expect $((LLVM_HOST_TESTS - $(wc -l <<<"$exempt"))) '^PASS '
  [[ -z ${is_output_shown:-} ]] || { grep -v '^PASS ' <<<"$output" >&2 && say "see $work/log"; }
  # They link to our own soname, so no other runtime can have taken them.
  while read -r program; do
    [[ $(readelf -d "$program") != *libomptarget* ]] || fail "$program needs LLVM's runtime"
  done < <(find "$work" -type f -executable)
  (($(sort -u "$receipt" | wc -l) >= 90)) || fail "too few of its programs used our runtime"
}

# expect_tool_saw_all CALLBACKS_PER_KERNEL   The tracing tool has run beside `counted`.
expect_tool_saw_all() {
  expect_counted_work record
  expect $((12 * $1)) '^callback kernel '
  expect 8 '^callback target kind=9 '
  expect 12 '^record begin '
  expect 12 '^record end '
  expect_same "the regions' ids" "$(regions_of 'callback kernel')" "$(regions_of record)"
  expect_same "the last lines" $'callback finalize\nfinalized with 0 buffers out' "$(tail -2 <<<"$output")"
}

regions_of() { lines "^$1 " | grep -o 'region=[0-9]*' | sort -u; }

test_tools() {
  local tool=$programs/tracing_tool.so form
  compile_tool "$sources/tracing_tool.c" "$tool"
  compile_tool "$own_sources/mapping_tool.c" "$programs/mapping_tool.so"
  run "$version: a tool that is listed" OMP_TOOL_LIBRARIES="$tool" "$programs/counted"
  expect_tool_saw_all 1
  run "$version: preloaded, with EMI callbacks" TOOL_EMI=1 LD_PRELOAD="$tool" "$programs/counted"
  expect_tool_saw_all 2
  cc -c -fPIC -D_GNU_SOURCE -idirafter "$(openmp_headers "$version")" "$sources/tracing_tool.c" -o "$tool.o"
  compile "$version" "$sources/counted.c" "$programs/with_tool" "$tool.o"
  run "$version: compiled into the program" "$programs/with_tool"
  expect_tool_saw_all 1
  run "$version: a flush from a callback" TOOL_CONTROL=flush TOOL_BUFFER=100000 "$programs/with_tool"
  output=$(sed '/^controlled/,$d' <<<"$output")
  expect 7 '^record '
  try "$version: behind the observer, nothing counts twice" LD_LIBRARY_PATH="$runtime:$libraries" \
    OMP_TOOL_LIBRARIES="$build/prefix/lib/liboffload_ompt.so:$tool" "$programs/counted"
  expect_counted_work profiler
  expect_counted_work record

  for form in TOOL_PLAIN TOOL_EMI; do
    run "$version: maps, $form" $form=1 OMP_TOOL_LIBRARIES="$programs/mapping_tool.so" "$programs/counted"
    expect 12 '^map '
    expect 12 '^map size=4000 flags=0x3 whole$'
  done
  expect_same "loads and unloads" "$(lines '^load .* ELF$' | cut -d' ' -f2,3)" \
    "$(lines '^unload ' | cut -d' ' -f2,3)"
  run "$version: routines" OMP_TOOL_LIBRARIES="$programs/mapping_tool.so" "$programs/routines"
  expect 2 '^operation type=[56] size=8 from=4 to=0 placed$'
  expect 1 '^operation type=2 size=6 from=0 to=3 placed$'
  expect 1 '^map size=8 flags=0x10 whole$'
}

test_trace() {
  local trace=$built/run.json
  try "a trace has regions, lines and variables" "$offload" run -q --trace "$trace" -- "$programs/counted"
  output=$(work_in_ranges "$trace")
  expect 4 '^kernel,target nowait,without_waiting,35,,.*counted.c$'
  expect 4 '^[a-z]+,target,once,11,lane\[0:COUNT\],.*counted.c$'
  expect 60 .
}

test_settings() {
  run "offloading is disabled" OMP_TARGET_OFFLOAD=disabled LIBOMPTARGET_INFO=-1 "$programs/counted"
  expect 0 '^offload: '
  run "the default device" OMP_DEFAULT_DEVICE=2 LIBOMPTARGET_INFO=16 "$programs/counted"
  expect 12 '^offload: device 2: launching __omp_offloading_.* at .*counted.c:[0-9]+$'
  run "the table of mappings" LIBOMPTARGET_INFO=4 "$programs/mapping"
  expect 2 '^  numbers\[40:20\] \(80 bytes .*mapping.c:[0-9]+: .* references 1, held 0$'
  run "a bad setting" LIBOMPTARGET_INFO=all "$programs/counted"
  expect 1 '^offload: LIBOMPTARGET_INFO: "all" is not a decimal number'
  run "programs and libraries from different compilers" "$programs/opens_library" \
    "$built/run-19/library" close
}

# expect_unserved TITLE PATTERN COMMAND...
expect_unserved() {
  try "$1" "$offload" run -- "${@:3}"
  expect 1 "^offload: the command did not get our runtime: .*$2"
}

test_wrapper() {
  local plain=$built/plain.c moved="$built/moved elsewhere"
  compile 22 "$sources/counted.c" "$programs/rpath" -Wl,--disable-new-dtags,-rpath,"$libraries"
  try "an RPATH is overridden" LD_DEBUG=files "$offload" run -- env "$programs/rpath"
  expect_counted_work profiler
  expect 0 'libLLVM'
  expect_unserved "but not behind a script" --preload sh -c "exec $programs/rpath"
  try "unless it is asked to" "$offload" run --preload -- sh -c "exec $programs/rpath"
  expect_counted_work profiler

  printf '#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n' >"$plain"
  cc -fopenmp "$plain" -o "$built/gcc" && cc -fopenmp -static "$plain" -o "$built/static" 2>/dev/null
  clang-22 -fopenmp -isystem "$(openmp_headers 22)" -L"$libraries" "$plain" -o "$built/no-target"
  LD_LIBRARY_PATH='' expect_unserved "gcc's program" "gcc's libgomp" "$built/gcc"
  expect_unserved "a static program" "linked statically" "$built/static"
  expect_unserved "a program with no device code" "without offloading" "$built/no-target"

  rm -rf "$moved" && cp -r "$build/prefix" "$moved"
  try "a trace, from an installation that was moved" OFFLOAD_PROFILER= \
    "$moved/bin/offload" run --trace "$built/run.json" -- "$programs/counted"
  expect 1 '^ +3 .* in_a_loop, line 18$'
  expect 0 '^offload: '
}

install_project
install_packages jq lld-19 lld-22 llvm-19-tools llvm-22 python3 || { skip "offload run" && exit; }
mkdir -p "$built"
build_profilers
for version in 19 22 23; do
  if ! libraries=$(openmp_libraries $((version < 23 ? version : 22))) ||
    { ((version == 23)) && ! fetch_conda clang23 clang=23; }; then
    skip "offload run: no clang $version"
    continue
  fi
  export LD_LIBRARY_PATH=$libraries
  programs=$built/run-$version
  compile_programs
  test_programs
  test_generated_programs
  test_mistakes
  ((version < 23)) || continue
  test_symbols
  test_tools
  test_llvm_suite
  ((version == 22)) || continue
  test_settings
  test_trace
  test_wrapper
  test_failing_calls 16 "$programs/tidy"
done
finish

# shellcheck shell=bash
# shellcheck disable=SC2154 # root and build come from common.sh
# What the suites that run OpenMP programs share. Source it after common.sh.

# shellcheck source=scripts/lib/llvm.sh
source "$root/scripts/lib/llvm.sh"

sources=$root/tests/openmp
built=$build/openmp
# Without this, a region that no device takes runs on the host and gives the right answer.
export OMP_TARGET_OFFLOAD=mandatory

# Builds the profilers that show what reached the library.
build_profilers() {
  local source
  for source in {log,load,pool}_profiler; do
    cc -shared -fPIC -Wall -Wextra -Werror -I"$root/include" "$sources/$source.c" \
      -o "$built/$source.so"
  done
}

# build_programs VERSION   Builds the test programs into $built/VERSION, and the profilers.
build_programs() {
  local version=$1 folder=$built/$1 source program job jobs=()
  mkdir -p "$folder"
  build_profilers
  for source in "$sources"/{arguments,branches,counted,dependences,devices,endings,exits,globals,library,opens_library,queues,teams}.c; do
    program=$folder/$(basename "$source" .c)
    [[ $program -nt $source ]] && continue
    case $source in
    */branches.c) compile_openmp "$version" -g -fopenmp-offload-mandatory "$source" -o "$program" & ;;
    */library.c) compile_openmp "$version" -shared -fPIC "$source" -o "$program" & ;;
    *) compile_openmp "$version" "$source" -o "$program" & ;;
    esac
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job"; done
}

# build_tracing_tool VERSION   Builds $built/VERSION/tracing_tool.so against that omp-tools.h.
build_tracing_tool() {
  "clang-$1" -shared -fPIC -Wall -Wextra -Werror -D_GNU_SOURCE "$sources/tracing_tool.c" \
    -isystem "$(openmp_headers "$1")" -o "$built/$1/tracing_tool.so"
}

start_case() {
  title=$1 is_output_shown=
  echo "$title"
}

# try TITLE [NAME=VALUE...] COMMAND...   Runs a case with the profiler, and keeps its $output for
# the checks that follow. The time limit only turns a hang into a failure.
try() {
  start_case "$1"
  output=$(timeout 120 env OFFLOAD_PROFILER="$built/log_profiler.so" "${@:2}" 2>&1) ||
    fail "it ended with status $?"
}

fail() {
  [[ -n $is_output_shown ]] || head -n 60 <<<"$output" >&2
  say "FAILED: $title: $*"
  is_output_shown=1 failures=$((${failures:-0} + 1))
}

lines() { grep -E "$1" <<<"$output" || true; }

# expect COUNT PATTERN   That many lines of the output match.
expect() {
  local count
  count=$(grep -cE "$2" <<<"$output") || true
  ((count == $1)) || fail "$count lines match '$2', not $1"
}

# expect_same WHAT TEXT TEXT   They are equal, and not for being empty.
expect_same() {
  [[ -n $2 && $2 == "$3" ]] && return
  fail "$1 differ or are missing"
  diff <(echo "$2") <(echo "$3") | head -n 20 >&2 || true
}

# expect_counted_work PREFIX   Lines with that prefix show each operation of `counted` once.
expect_counted_work() {
  local operation
  expect 1 '^results 1101 1130 1100 1100$'
  expect 12 "^$1 kernel "
  for operation in alloc to-device to-host free; do
    expect 12 "^$1 $operation size=4000 "
    expect 12 "^$1 $operation "
  done
}

# try_conformance VERSION [NAME=VALUE...]   The programs check their own results, and the number
# of kernels that the profiler saw shows that all of them went through the library.
try_conformance() {
  local version=$1 settings=("${@:2}") programs=$built/$1 case
  try "$version: counted" "${settings[@]}" "$programs/counted"
  expect_counted_work profiler
  for case in arguments:4 dependences:160 devices:12 globals:3 teams:201; do
    try "$version: ${case%:*}" "${settings[@]}" "$programs/${case%:*}"
    expect "${case#*:}" '^profiler kernel .* status=0 .* name=__omp_offloading_'
    # The library takes other paths when nobody listens to kernels and copies.
    try "$version: ${case%:*}, unwatched" "${settings[@]}" LOAD_LOG=/dev/stderr \
      OFFLOAD_PROFILER="$built/load_profiler.so" "$programs/${case%:*}"
    expect_same "the programs that loaded images" "$programs/${case%:*}" "$(uniq <<<"$output")"
  done
  try "$version: a shared library" "${settings[@]}" "$programs/opens_library" "$programs/library"
  expect 4 '^profiler kernel '
  expect 2 '^profiler load '
  try "$version: exit within a kernel" "${settings[@]}" "$programs/exits"
  expect 1 '^profiler load '
  expect 1 '^leaving$'
  try "$version: exit within a kernel, unwatched" "${settings[@]}" LOAD_LOG=/dev/stderr \
    OFFLOAD_PROFILER="$built/load_profiler.so" "$programs/exits"
  expect 1 "^$programs/exits$"
  expect 1 '^leaving$'
}

# try_queues VERSION SORT STREAMS [NAME=VALUE...]   That sort of region takes so many streams.
try_queues() {
  try "$1: the streams that a $2 region takes" "${@:4}" \
    OFFLOAD_PROFILER="$built/pool_profiler.so" "$built/$1/queues" "$2"
  expect "$3" '^a stream is out$'
}

finish() { exit $((${failures:-0} != 0)); }

# shellcheck shell=bash disable=SC2154 # prelude.sh sets the configuration
# How a test runs its programs and judges them. The first check that fails ends the test.

# shellcheck source=c-tests/trace/checks.sh
source "$root/c-tests/trace/checks.sh"

fail() {
  local frame
  [[ ! -s out ]] || printf 'The last output began:\n%s\n\n' "$(head -n 40 out)" >&2
  for ((frame = 1; frame < ${#BASH_LINENO[@]} + 1; frame++)); do
    [[ ${BASH_SOURCE[frame]:-$0} != "$0" || ${BASH_LINENO[frame - 1]} == 1 ]] ||
      echo "$0:${BASH_LINENO[frame - 1]}: failed here" >&2
  done
  printf '%s\n' "$*" >&2
  exit 1
}

# attempt [NAME=VALUE...] COMMAND...   Runs it on the configuration's runtime. Both of its streams go
# to the file `out`, and $status is set. The time limit only turns a hang into a failure.
attempt() {
  local wrapper=()
  [[ $runtime != ours ]] || wrapper=(offload run --)
  echo "running: $*"
  rm -f driver.log
  status=0
  timeout "${TEST_HANG_SECONDS:-120}" "${wrapper[@]}" env "$@" >out 2>&1 || status=$?
  [[ $runtime != ours ]] || expect 0 'did not get our runtime'
}

# run [NAME=VALUE...] COMMAND...   It must succeed.
run() {
  attempt "$@"
  ((status == 0)) || fail "it ended with status $status"
}

# run_directly [NAME=VALUE...] COMMAND...   As `run`, but never under `offload run`.
run_directly() { runtime=none run "$@"; }

# run_to_failure [NAME=VALUE...] COMMAND...   Our runtime must abort it, with one error.
run_to_failure() {
  attempt "$@"
  ((status == 134)) || fail "it ended with status $status, and was not aborted"
  expect 1 '^offload: error: '
}

# sanitize [OPTION...] -- COMMAND...   As `attempt`, under `offload run --sanitize`.
sanitize() { runtime=none attempt offload run --sanitize "$@"; }

# run_sanitized [NAME=VALUE...] COMMAND...   It must succeed under the sanitizer, with no finding.
run_sanitized() {
  sanitize --fail-on-warning -- env "$@"
  ((status == 0)) || fail "it ended with status $status"
  expect 1 '^offload: the sanitizer found 0 errors and 0 warnings$'
}

# Whether the system lets a process watch its own memory, which `lost_result` needs.
has_watchpoints() { build_plain has_watchpoints.c && ./has_watchpoints; }

# run_profiled [NAME=VALUE...] COMMAND...   As `run`, with a line of output for each record.
run_profiled() {
  build_tool log_profiler.c
  run OFFLOAD_PROFILER="$PWD/log_profiler.so" "$@"
}

# run_unwatched [NAME=VALUE...] PROGRAM   The library takes other paths when nobody listens to kernels
# and copies. The program must still load an image through the library.
run_unwatched() {
  build_tool load_profiler.c
  rm -f loads
  run OFFLOAD_PROFILER="$PWD/load_profiler.so" LOAD_LOG=loads "$@"
  same "${*: -1}" "$(uniq loads)"
}

# run_kernels COUNT PROGRAM   A silent program that checks its own results sends so many kernels
# through the library. It runs with a profiler and without.
run_kernels() {
  run_profiled "$2"
  expect "$1" '^profiler kernel .* status=0 .* name=__omp_offloading_'
  run_unwatched "$2"
  expect 0 .
}

# lines PATTERN [FILE]   Prints the lines that match, by default of `out`.
lines() { grep -aE -- "$1" "${2:-out}" || (($? == 1)); }

# expect COUNT PATTERN [FILE]   That many lines match.
expect() {
  local count
  count=$(lines "${@:2}" | wc -l)
  ((count == $1)) || fail "$count lines of ${3:-the output} match '$2', not $1"
}

# expect_same WHAT TEXT TEXT   They are equal, and not for being empty.
expect_same() {
  [[ -n $2 && $2 == "$3" ]] && return
  fail "$1 differ or are missing:"$'\n'"$(diff <(echo "$2") <(echo "$3") | head -n 20)"
}

# filecheck [PREFIX [FILE]]   Matches `out` against the test's CHECK: lines, with LLVM's FileCheck.
filecheck() { /usr/lib/llvm-19/bin/FileCheck "$0" --check-prefix="${1:-CHECK}" --input-file="${2:-out}"; }

# expect_counted_work PREFIX   Lines with that prefix show each operation of counted.c once.
expect_counted_work() {
  local operation
  expect 1 '^results 1101 1130 1100 1100$'
  expect 12 "^$1 kernel "
  for operation in alloc to-device to-host free; do
    expect 12 "^$1 $operation size=4000 "
    expect 12 "^$1 $operation "
  done
}

# expect_example_device_first NAME=VALUE   With that setting, all the work of counted.c goes to the
# example backend's device.
expect_example_device_first() {
  build counted.c
  run_profiled "$1" ./counted
  expect_counted_work profiler
  expect 1 '^profiler device '
  expect 1 '^profiler device .*name=example device'
}

# fields NAME PATTERN   Prints the distinct values of NAME=VALUE in the lines that start so.
fields() { lines "^$2" | grep -oE "\<$1=[0-9-]+" | sort -u; }

# spans PATTERN   Prints the start and end of each record or event whose line starts so.
spans() { lines "^$1" | grep -o 'span=[0-9-]*' | sort; }

# work_in_ranges TRACE   Prints each operation's category, range, function, line, variable and file.
work_in_ranges() {
  jq -r '(.traceEvents | map(select(.cat == "range") | {key: "\(.args.id)", value: .name})
    | from_entries) as $ranges | .traceEvents[] | select(.args.range)
    | [.cat, $ranges["\(.args.range)"], .args.function, .args.line, .args.variable, .args.file]
    | join(",")' "$1"
}

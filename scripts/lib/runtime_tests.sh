# shellcheck shell=bash disable=SC2154 # common.sh is sourced first
# What the suites of our OpenMP runtime share. The project must be in $build/prefix.

# shellcheck source=scripts/lib/openmp_tests.sh
source "$root/scripts/lib/openmp_tests.sh"
# shellcheck source=scripts/lib/parallel.sh
source "$root/scripts/lib/parallel.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"

own_sources=$root/tests/openmp
offload=$build/prefix/bin/offload
runtime=$build/prefix/lib/offload/omptarget
ulimit -c 0

# run TITLE [NAME=VALUE...] COMMAND...   As `try`, on our runtime and with no profiler. A program
# that did not get the runtime fails.
run() {
  try "$1" OFFLOAD_PROFILER= "$offload" run -- env "${@:2}"
  expect 0 'did not get our runtime'
}

# run_to_failure TITLE [NAME=VALUE...] COMMAND...   The runtime must end it, with one error.
run_to_failure() {
  run "$1" bash -c 'env "$@"; echo "status $?"' - "${@:2}"
  expect 1 '^status 134$'
  expect 1 '^offload: error: '
}

# compile_tool SOURCE LIBRARY
compile_tool() {
  cc -shared -fPIC -Wall -Wextra -Werror -D_GNU_SOURCE -idirafter "$(openmp_headers 22)" "$1" -o "$2"
}

# work_in_ranges TRACE   Prints each operation's category, range, function, line, variable and file.
work_in_ranges() {
  jq -r '(.traceEvents | map(select(.cat == "range") | {key: "\(.args.id)", value: .name})
    | from_entries) as $ranges | .traceEvents[] | select(.args.range)
    | [.cat, $ranges["\(.args.range)"], .args.function, .args.line, .args.variable, .args.file]
    | join(",")' "$1"
}

# test_failing_calls RESULT [NAME=VALUE...] PROGRAM   Fails each of its calls of the library in turn.
# It either ends with our error, or goes on to print that result.
test_failing_calls() {
  local calls number
  calls=$(nm -Du "$runtime/liboffload_omp.so" | grep -oP '(offload|pool|binary)_\w+(?=@OFFLOAD)' |
    grep -vx offload_last_error | sed 's/.*/WRAP(&)/' | xargs)
  cc -shared -fPIC -D_GNU_SOURCE -DCALLS="$calls" "$own_sources/failing_calls.c" \
    -o "$built/failing_calls.so"
  echo "each call of the library fails in turn: ${*: -1}"
  for ((number = 1; ; number++)); do
    run "call $number fails" bash -c 'env "$@"; echo "status $?"' - FAIL_CALL=$number \
      LD_PRELOAD="$built/failing_calls.so" "${@:2}" >/dev/null
    expect 1 '; out: 0 blocks, 0 of pools, 0 binaries$'
    expect 1 "^(offload: error: |result $1$)"
    expect 1 '^status (0|134)$'
    [[ $output != *"failed nothing"* ]] || break
  done
  ((number > 40)) || fail "it made only $number calls"
}

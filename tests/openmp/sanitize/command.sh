# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# The options of `offload run --sanitize`, and the manual's example.

# Prints the block of docs/sanitizer.md that starts with this line.
block_of_manual() { sed -n "\%^$1%,\%^\`\`\`$%p" "$root/docs/sanitizer.md" | sed '$d'; }

# ON: ours 22
test_the_manuals_example() {
  block_of_manual '// smooth.c' >smooth.c
  compile_openmp 22 -g -O0 smooth.c -o smooth
  sanitize -- ./smooth
  same 1 "$status"
  block_of_manual 'offload: error: out_of_bounds' | diff - out
}

test_warnings_fail_only_on_request() {
  build mistakes.c
  sanitize --fail-on-warning -- ./mistakes left
  same 1 "$status"
  sanitize --fail-on-warning -- ./mistakes nothing
  same 0 "$status"
}

test_silencing() {
  local rule line
  build mistakes.c
  line=$(grep -n 'sums\[0\] += 1' "$tests/sanitize/mistakes.c" | cut -d: -f1)
  for rule in uninitialised_read mistakes.c "sanitize/mistakes.c:$line" "stale_read,uninitialised_read@mistakes.c:$line"; do
    sanitize --silence "$rule" -- ./mistakes unsent
    same 0 "$status"
    expect 0 uninitialised_read
  done
  for rule in stale_read takes.c mistakes.c:1 stale_read@mistakes.c; do
    sanitize --silence "$rule" -- ./mistakes unsent
    same 1 "$status"
  done
  sanitize --silence uninitialized_read -- ./mistakes unsent
  same 2 "$status"
  expect 1 'nor one of unmapped_access'
  # The kernel still cannot go on.
  sanitize --silence unmapped_access -- ./mistakes pointer
  same 134 "$status"
}

test_findings_of_several_processes() {
  build mistakes.c
  sanitize --findings found.json -- sh -c './mistakes left & ./mistakes unsent & ./mistakes unsent; wait'
  same 1 "$status"
  same '[1,1,["uninitialised_read","error","sums[0:4]",6],["never_unmapped","warning","cells[i:1]",3]]' \
    "$(jq -c '[.errors, .warnings, (.findings[] | [.kind, .level, .variable, .count])]' found.json)"
  same 1 "$(jq '.findings[0].places | .statement.line - .construct.line' found.json)"
}

test_a_trace_beside_it() {
  build mistakes.c
  sanitize --trace run.json --quiet -- ./mistakes unsent
  expect 1 '^offload: error: uninitialised_read'
  same 3 "$(jq '[.traceEvents[] | select(.cat == "kernel")] | length' run.json)"
}

test_a_run_that_is_not_checked_says_so() {
  sanitize -- true
  same 1 "$status"
  expect 1 'did not get our runtime'
  build ../mapping/unified.c
  sanitize -- ./unified
  same 0 "$status"
  expect 1 'nothing is checked: .*unified_shared_memory'
  sanitize -- bash -c './unified && false'
  expect 1 '^offload: the command failed, so only'
}

# shellcheck shell=bash
# What the cases of scripts/suites/trace.sh check with. Each runs in an empty folder of its own.

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# same EXPECTED FOUND
same() { [[ $1 == "$2" ]] || fail "expected: $1"$'\n'"found:    $2"; }

# says PATTERN FILE
says() { grep -qE "$1" "$2" || fail "no line matches '$1' in:"$'\n'"$(cat "$2")"; }

# events FILE FILTER   Asks jq, which shares no code with our reader, about a trace's events.
events() { jq -c ".traceEvents | $2" "$1"; }

# summary FILTER FILE...
summary() { offload report --json "${@:2}" | jq -c "$1"; }

# kernels FILE...   The count of each kernel, by name.
kernels() { summary '[.kernels | sort_by(.name)[] | {(.name): .count}] | add' "$@"; }

# status COMMAND...   Prints its exit status.
status() {
  local status=0
  "$@" >/dev/null || status=$?
  echo "$status"
}

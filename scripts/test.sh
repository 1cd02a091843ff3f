#!/usr/bin/env bash
# Runs the tests and linters, and installs what they need.
# Usage: scripts/test.sh [SUITE...]   The suites are the files in scripts/suites; the default is all
# but `quick`, which repeats a part of the others in a few minutes.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
cd "$root"
need_rust

suites=("$@")
((${#suites[@]})) || mapfile -t suites < <(basename -s .sh scripts/suites/*.sh | grep -vx quick)

# Those that do not use the CMake build run beside the others, on the time that downloads leave idle.
beside=() in_turn=()
for suite in "${suites[@]}"; do
  if [[ ! -f scripts/suites/$suite.sh ]]; then
    say "there is no suite $suite; there are: $(basename -s .sh scripts/suites/*.sh | xargs)"
    exit 2
  fi
  if [[ $# == 0 && $suite =~ ^(fetching|loom|rust)$ ]]; then beside+=("$suite"); else in_turn+=("$suite"); fi
done

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
export OFFLOAD_SKIP_LOG=$logs/skipped
touch "$OFFLOAD_SKIP_LOG"

run_suites() {
  local suite start result
  for suite; do
    say "suite: $suite"
    start=$SECONDS result=passed
    bash "scripts/suites/$suite.sh" || result=FAILED
    printf '%-14s %s in %d s\n' "$suite" "$result" $((SECONDS - start)) >>"$logs/results"
  done
}

if ((${#beside[@]})); then
  install_commands cc:gcc git:git cmake:cmake make:make
  { renice 10 "$BASHPID" >/dev/null || true; run_suites "${beside[@]}"; } >"$logs/beside" 2>&1 &
fi
run_suites "${in_turn[@]}"
wait
[[ ! -e $logs/beside ]] || cat "$logs/beside" >&2

printf '\n' >&2
sort "$logs/results" | while read -r result; do say "$result"; done
while read -r skipped; do say "SKIPPED: $skipped"; done <"$OFFLOAD_SKIP_LOG"
[[ $(grep -c ' passed in ' "$logs/results") == "${#suites[@]}" ]]

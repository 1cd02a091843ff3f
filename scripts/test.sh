#!/usr/bin/env bash
# Runs the tests and linters, and installs what they need.
# Usage: scripts/test.sh [SUITE...]   The suites are the files in scripts/suites; the default is all.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
cd "$root"
need_rust

suites=("$@")
((${#suites[@]})) || mapfile -t suites < <(basename -s .sh scripts/suites/*.sh)

OFFLOAD_SKIP_LOG=$(mktemp)
export OFFLOAD_SKIP_LOG
trap 'rm -f "$OFFLOAD_SKIP_LOG"' EXIT

results=()
status=0
for suite in "${suites[@]}"; do
  if [[ ! -f scripts/suites/$suite.sh ]]; then
    say "there is no suite $suite; there are: $(basename -s .sh scripts/suites/*.sh | xargs)"
    exit 2
  fi
  say "suite: $suite"
  start=$SECONDS result=passed
  bash "scripts/suites/$suite.sh" || result=FAILED status=1
  results+=("$(printf '%-14s %s in %d s' "$suite" "$result" $((SECONDS - start)))")
done

printf '\n' >&2
for result in "${results[@]}"; do say "$result"; done
while read -r skipped; do say "SKIPPED: $skipped"; done <"$OFFLOAD_SKIP_LOG"
exit "$status"

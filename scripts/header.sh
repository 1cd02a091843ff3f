#!/usr/bin/env bash
# Writes include/offload.h from the Rust source. With --check, fails if that would change it.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
cd "$root"

header=$(cargo run --quiet --locked --package offload-header)
if [[ ${1:-} != --check ]]; then
  printf '%s\n' "$header" >include/offload.h
elif ! diff -u include/offload.h - <<<"$header"; then
  say "include/offload.h is stale: run scripts/header.sh"
  exit 1
fi

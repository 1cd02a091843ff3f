#!/usr/bin/env bash
# `offload run --sanitize` beside plain `offload run`. A ratio of 0.2 is five times the cost.
set -euo pipefail
# shellcheck source=scripts/lib/benches.sh
source "$(dirname "$0")/../lib/benches.sh"
# shellcheck source=scripts/lib/llvm.sh
source "$root/scripts/lib/llvm.sh"

program=$build/openmp/sanitized
mkdir -p "$build/openmp"
compile_openmp 22 -g "$root/benches/openmp/sanitized.c" -o "$program"
export OMP_TARGET_OFFLOAD=mandatory

# The summary of each run would break the table.
sanitized() { "$build/bin/offload" run --sanitize -- "$program" "$@" 2>/dev/null; }

# row TITLE TARGET WORK MEBIBYTES   Each round takes four seconds, so there are few.
row() {
  OFFLOAD_BENCH_ROUNDS=$((OFFLOAD_BENCH_ROUNDS / 7 + 1)) compare "sanitize: $1 / plain" "$2" \
    sanitized "${@:3}" -- "$build/bin/offload" run -- "$program" "${@:3}"
}

row "a region on 8 MiB that are present" 0.2 present 8
row "the same on 80 MiB" 0.2 present 80
row "a region that copies 8 MiB" 0.2 copied 8
row "the same with 80 MiB" 0.2 copied 80
# A plain run holds the data twice, and the sanitizer may add three times its size to the host's.
unit=MB row "memory with 80 MiB mapped" 0.5 memory 80

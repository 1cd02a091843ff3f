#!/usr/bin/env bash
# Measures each kind of work beside its peer, and prints medians, spread and ratios.
# Usage: scripts/bench.sh [GROUP...]   The groups are the files in scripts/benches; the default is all.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
cd "$root"

export OFFLOAD_BENCH_ROUNDS=${OFFLOAD_BENCH_ROUNDS:-21}
groups=("$@")
((${#groups[@]})) || mapfile -t groups < <(basename -s .sh scripts/benches/*.sh)

printf '%s, %s cores, Linux %s\n' "$(sed -n 's/^model name[^:]*: //p' /proc/cpuinfo | head -1)" \
  "$(nproc)" "$(uname -r)"
printf 'Medians of %s interleaved rounds, and five times as many for target regions.\n' \
  "$OFFLOAD_BENCH_ROUNDS"
printf 'The spread is half the interquartile range.\n\n'
printf '%-58s %17s %17s %8s %6s\n' work ours peer ratio target
for group in "${groups[@]}"; do
  bash "scripts/benches/$group.sh"
done

#!/usr/bin/env bash
# Pools, and hooks that nobody listens to.
set -euo pipefail
# shellcheck source=scripts/lib/benches.sh
source "$(dirname "$0")/../lib/benches.sh"

compare "pool, 1 thread: mutex and vector" 1.5 ./pools ours 1 -- ./pools mutex_and_vector 1
compare "  its fast path: the full one" 0 ./pools ours 1 -- env OFFLOAD_FAST_PATHS=0 ./pools ours 1
for threads in 2 8; do
  compare "pool, $threads threads: mutex and vector" 12 \
    ./pools ours $threads -- ./pools mutex_and_vector $threads
  compare "pool, $threads threads: crossbeam ArrayQueue" 2 \
    ./pools ours $threads -- ./pools array_queue $threads
done
compare "pool, release on another thread: our simple case" 0 \
  ./pools across_threads -- ./pools ours 1
compare "  the same handover: mutex and vector" 1 \
  ./pools across_threads -- ./pools mutex_across_threads
compare "  the same with bare atomic words: our simple case" 0 \
  ./pools words_across_threads -- ./pools ours 1
compare "pool, 10,000 resources out: our simple case" 0 \
  ./pools many_out 10000 -- ./pools ours 1

for hook in wanted begin end report; do
  extra=$(./hooks $hook)
  printf '%-58s %d instructions more than an empty call; the target is 5\n' \
    "profiler_$hook with no profiler" "$extra"
done

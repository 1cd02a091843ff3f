#!/usr/bin/env bash
# Library overhead beside LLVM's liboffload, both on a CUDA driver that does nothing.
set -euo pipefail
# shellcheck source=scripts/lib/benches.sh
source "$(dirname "$0")/../lib/benches.sh"

export LD_LIBRARY_PATH=$PWD/noop OFFLOAD_BACKENDS=cuda BENCH_BACKEND=cuda
cubin=$build/c-tests/saxpy.cubin

beside_liboffload() {
  local title=$1 target=$2 ours theirs
  shift 2
  compare "no-op driver, $title: liboffload" "$target" ./devices "$@" -- ./liboffload "$@"
  ours=$(BENCH_DRIVER_CALLS=1 ./devices "$@") theirs=$(BENCH_DRIVER_CALLS=1 ./liboffload "$@")
  printf '%-58s %17s %17s\n' "  driver calls in one operation" "$ours" "$theirs"
}

beside_liboffload "alloc and free, 1 thread" 3 alloc_and_free 1
compare "  its fast path: the full one" 2 \
  ./devices alloc_and_free 1 -- env OFFLOAD_FAST_PATHS=0 ./devices alloc_and_free 1
beside_liboffload "alloc and free, 2 threads" 6 alloc_and_free 2
beside_liboffload "get and return a stream" 0 get_stream
beside_liboffload "launch and synchronise" 0 launch_and_synchronize 1 "$cubin"

compare "no-op driver, start and stop, time: liboffload" 10 \
  ./process_cost time ./devices start_and_stop -- ./process_cost time ./liboffload start_and_stop
unit=MB compare "no-op driver, start and stop, peak memory: liboffload" 10 \
  ./process_cost memory ./devices start_and_stop -- ./process_cost memory ./liboffload start_and_stop

compare "no-op driver, a region among 320 streams: among 32" 0.8 \
  ./devices region_among_streams 320 "$cubin" -- ./devices region_among_streams 32 "$cubin"
compare "no-op driver, a region on 160 threads: on 16" 0.8 \
  ./devices region_on_threads 160 "$cubin" -- ./devices region_on_threads 16 "$cubin"
compare "no-op driver, alloc among 10,000 blocks: among 1,000" 0.8 \
  ./devices alloc_among_blocks 10000 -- ./devices alloc_among_blocks 1000

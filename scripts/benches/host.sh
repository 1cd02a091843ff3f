#!/usr/bin/env bash
# The host backend.
set -euo pipefail
# shellcheck source=scripts/lib/benches.sh
source "$(dirname "$0")/../lib/benches.sh"

export OFFLOAD_BACKENDS=host BENCH_BACKEND=host OMP_TARGET_OFFLOAD=mandatory

compare "host launch and synchronise: libomptarget's empty region" 2 \
  ./devices launch_and_synchronize 1 "$build/examples-c/saxpy.bin" -- ./empty_region empty_region
compare "host copy of 64 MB: memcpy" 0.95 ./devices large_copy -- ./devices large_memcpy

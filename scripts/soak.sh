#!/usr/bin/env bash
# Works the host and both simulated GPU backends from 16 threads, with injected faults.
# Usage: scripts/soak.sh [SECONDS]   The default is ten minutes.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"

build_with_simulator
simulator=$build/c-tests/simulator
SOAK_SECONDS=${1:-600} SIM_EXPECT_CLEAN=1 SIM_KERNELS=$simulator/libstand_ins.so \
  LD_LIBRARY_PATH=$simulator/cuda13:$simulator/hip6 "$build/c-tests/test_soak"

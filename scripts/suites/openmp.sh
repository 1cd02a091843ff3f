#!/usr/bin/env bash
# All of tests/openmp: our runtime, the observer and the plugins, on the host and on simulated GPUs.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/llvm.sh
source "$root/scripts/lib/llvm.sh"

build_with_simulator
install_project
build_both_libomptargets -O0 || skip "our plugins in libomptarget 19: it cannot be built"
"$root/tests/openmp/run"

#!/usr/bin/env bash
# The C and C++ tests and the examples, on the host and on the simulated drivers.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"

build_with_simulator
ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error

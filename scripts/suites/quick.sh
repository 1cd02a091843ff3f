#!/usr/bin/env bash
# A check between edits: the Rust tests, the C tests in which threads meet, and the OpenMP tests with
# release 22 but for the three long ones. It only repeats parts of the other suites.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"
cd "$root"

CARGO_PROFILE_DEV_DEBUG=false cargo test --locked --all-features --quiet --workspace --exclude offload-header
build_with_simulator
install_project
ctest --test-dir "$build" --label-regex short --parallel "$(nproc)" --output-on-failure --no-tests=error
tests/openmp/run --succinct --filter '[a-z]-22-' --filter-out 'llvm/suite|gpu/kit|errors/tidy'

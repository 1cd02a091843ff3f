#!/usr/bin/env bash
# The Rust tests, and the header's freshness.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
cd "$root"

cargo test --locked --all-features --quiet
scripts/header.sh --check

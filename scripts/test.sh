#!/usr/bin/env bash
# Runs every test and linter.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
cd "$root"
cargo test --locked

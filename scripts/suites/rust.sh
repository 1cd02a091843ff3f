#!/usr/bin/env bash
# The Rust tests and linters, and the header's freshness.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
cd "$root"
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false

cargo test --locked --all-features --quiet --workspace --exclude offload-header
scripts/header.sh --check

if cargo fmt --version >/dev/null && cargo clippy --version >/dev/null ||
  rustup component add rustfmt clippy; then
  git ls-files --cached --others --exclude-standard '*.rs' | xargs rustfmt --edition 2024 --check
  cargo clippy --locked --quiet --workspace --all-targets --all-features -- -D warnings
  cargo clippy --locked --quiet --no-default-features -- -D warnings
else
  skip "rustfmt and clippy"
fi

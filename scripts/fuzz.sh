#!/usr/bin/env bash
# Fuzzes the binary parsers, starting from the test corpus. Findings land in fuzz/artifacts.
# Usage: scripts/fuzz.sh [SECONDS_PER_TARGET [TARGET...]]
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
cd "$root"

export PATH=$cache/cargo-fuzz/bin:$PATH
command -v cargo-fuzz >/dev/null || cargo install --locked --root "$cache/cargo-fuzz" cargo-fuzz

seconds=${1:-160}
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(cargo fuzz list)

failed=0
for target in "${targets[@]}"; do
  say "fuzzing $target for $seconds s"
  mkdir -p "fuzz/corpus/$target"
  # The parsers are safe Rust, so no sanitizer is needed, and with it no nightly compiler.
  # The memory bound sits above the parser's own limit on inflated size.
  cargo fuzz run --sanitizer none --debug-assertions "$target" "fuzz/corpus/$target" tests/corpus -- \
    -max_total_time="$seconds" -max_len=65536 -timeout=10 -rss_limit_mb=6000 || failed=1
done
exit "$failed"

#!/usr/bin/env bash
# Formatters and linters, on all code but Rust.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"
cd "$root"

sources() { git ls-files --cached --others --exclude-standard -- "$@" ':!tests/corpus'; }

if install_commands shellcheck:shellcheck; then
  sources '*.sh' .ci/run | xargs shellcheck --external-sources
else
  skip shellcheck
fi

if install_packages clang-format-22 clang-tidy-22 jq llvm-22-dev; then
  sources '*.c' '*.cpp' '*.h' '*.hpp' '*.hip' ':!*/offload.h' ':!tools/header' |
    xargs clang-format-22 --dry-run --Werror
  build_with_simulator -DOFFLOAD_BENCHMARKS=ON
  # Each source once, though some are built for several fronts.
  mkdir -p "$build/tidy"
  jq 'unique_by(.file)' "$build/compile_commands.json" >"$build/tidy/compile_commands.json"
  sources '*.c' '*.cpp' | while read -r file; do
    ! grep -qF "\"$root/$file\"" "$build/tidy/compile_commands.json" || echo "$file"
  done | quietly xargs -n 4 -P "$(nproc)" clang-tidy-22 --quiet -p "$build/tidy"
else
  skip "clang-format and clang-tidy"
fi

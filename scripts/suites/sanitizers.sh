#!/usr/bin/env bash
# The tests in which threads meet, on the host, under AddressSanitizer and ThreadSanitizer.
# scripts/sanitize.sh runs all of the C API's.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"
# shellcheck source=scripts/lib/sanitizers.sh
source "$root/scripts/lib/sanitizers.sh"
cd "$root"

need_rust
install_commands cmake:cmake make:make objcopy:binutils
need_sanitizers || { skip "the sanitizers: no clang-22, or no source of Rust's library" && exit; }

under_sanitizer() {
  local options build=$build
  say "$1"
  instrument "$1"
  cmake -S "$root" -B "$build" --log-level=WARNING -DOFFLOAD_TESTS=ON "${options[@]}" >/dev/null
  quietly cmake --build "$build" --parallel "$(nproc)" --target short_tests
  run_tests short
}

under_sanitizer address
under_sanitizer thread

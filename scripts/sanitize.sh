#!/usr/bin/env bash
# Runs the C API's tests under the sanitizers and valgrind. The library's Rust is instrumented too.
# Usage: scripts/sanitize.sh [address|thread|valgrind]...   The default is all three.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"
# shellcheck source=scripts/lib/sanitizers.sh
source "$root/scripts/lib/sanitizers.sh"
cd "$root"

build_with_simulator

under_sanitizer() {
  local options build=$build
  need_sanitizers
  instrument "$1"
  build_with_simulator "${options[@]}"
  run_tests api
}

under_valgrind() {
  install_commands valgrind:valgrind
  local checker="valgrind --quiet --fair-sched=yes --error-exitcode=9 --exit-on-first-error=yes"
  checker+=" --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite"
  TEST_LAUNCHER=$checker run_tests api
}

tools=("$@")
((${#tools[@]})) || tools=(address thread valgrind)
for tool in "${tools[@]}"; do
  say "$tool"
  if [[ $tool == valgrind ]]; then under_valgrind; else under_sanitizer "$tool"; fi
done

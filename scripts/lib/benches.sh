# shellcheck shell=bash
# Sourced by the groups that run the programs in benches/. It builds them, and moves to them.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"
# shellcheck source=scripts/lib/compare.sh
source "$root/scripts/lib/compare.sh"

install_packages llvm-22-dev
build_with_simulator -DOFFLOAD_BENCHMARKS=ON
cd "$build/benches" || exit

#!/usr/bin/env bash
# A target region on the host, through our plugins and through LLVM's own.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/compare.sh
source "$root/scripts/lib/compare.sh"
# shellcheck source=scripts/lib/llvm.sh
source "$root/scripts/lib/llvm.sh"

install_project -DOFFLOAD_EXAMPLES=ON
built=$build/openmp
mkdir -p "$built"
cc -shared -fPIC -I"$root/include" "$root/tests/openmp/support/log_profiler.c" \
  -o "$built/log_profiler.so"
export OMP_TARGET_OFFLOAD=mandatory
# Most of a region is libomptarget's own work, so the two sides are a few per cent apart.
OFFLOAD_BENCH_ROUNDS=$((5 * OFFLOAD_BENCH_ROUNDS))

# compare_regions TITLE VERSION OUR_LIBRARY_PATH STOCK_LIBRARY_PATH
compare_regions() {
  local program=$built/regions-$2
  compile_openmp "$2" "$root/benches/openmp/regions.c" -o "$program"
  # The stock plugin would take over without a word.
  grep -q '^profiler kernel' <(LD_LIBRARY_PATH=$3 OFFLOAD_PROFILER=$built/log_profiler.so "$program")
  compare "empty region, $1" 0.95 env LD_LIBRARY_PATH="$3" "$program" empty \
    -- env LD_LIBRARY_PATH="$4" "$program" empty
  compare "three mapped arrays, $1" 0.95 env LD_LIBRARY_PATH="$3" "$program" arrays \
    -- env LD_LIBRARY_PATH="$4" "$program" arrays
}

if libraries=$(openmp_libraries 19) && build_both_libomptargets -O3; then
  compare_regions "in libomptarget 19 / its own" 19 "$our_libomptarget:$libraries" \
    "$stock_libomptarget:$libraries"
else
  skip "regions in libomptarget 19: it cannot be built"
fi

for version in 15 16; do
  if libraries=$(openmp_libraries "$version"); then
    compare_regions "example plugin / LLVM $version's" "$version" "$build/examples-c:$libraries" \
      "$libraries"
  else
    skip "regions through the example plugin: no clang-$version"
  fi
done

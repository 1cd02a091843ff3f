#!/usr/bin/env bash
# A target region through our plugins, and through LLVM's CUDA plugin with our adapter, beside LLVM's own.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/compare.sh
source "$root/scripts/lib/compare.sh"
# shellcheck source=scripts/lib/gpu_programs.sh
source "$root/scripts/lib/gpu_programs.sh"

build_with_simulator -DOFFLOAD_BENCHMARKS=ON
install_project
built=$build/openmp
mkdir -p "$built"
cc -shared -fPIC -I"$root/include" "$root/tests/openmp/support/log_profiler.c" \
  -o "$built/log_profiler.so"
export OMP_TARGET_OFFLOAD=mandatory
# Most of a region is libomptarget's own work, so the two sides are a few per cent apart.
OFFLOAD_BENCH_ROUNDS=$((5 * OFFLOAD_BENCH_ROUNDS))

# compare_regions TITLE VERSION OUR_LIBRARY_PATH STOCK_LIBRARY_PATH
compare_regions() {
  local program=$built/regions-$2 target=0.95
  [[ $2 != 15 ]] || target=0
  compile_openmp "$2" "$root/benches/openmp/regions.c" -o "$program"
  # The stock plugin would take over without a word.
  grep -q '^profiler kernel' <(LD_LIBRARY_PATH=$3 OFFLOAD_PROFILER=$built/log_profiler.so "$program")
  compare "empty region, $1" $target env LD_LIBRARY_PATH="$3" "$program" empty \
    -- env LD_LIBRARY_PATH="$4" "$program" empty
  compare "three mapped arrays, $1" $target env LD_LIBRARY_PATH="$3" "$program" arrays \
    -- env LD_LIBRARY_PATH="$4" "$program" arrays
}

# compare_adapted LIBRARIES   The driver does nothing, so what is left is the plugin's own work.
compare_adapted() {
  local program=$built/threads-sm_80 rest=$build/benches/noop:$1 threads
  need_gpu_compilers || { skip "the adapter: no compilers for GPUs" && return; }
  compile_for_gpu 19 sm_80 "$root/benches/openmp/threads.c" -o "$program"
  grep -q '^profiler kernel' \
    <(LD_LIBRARY_PATH=$adapted_libomptarget:$rest OFFLOAD_PROFILER=$built/log_profiler.so "$program" 1 1)
  for threads in 1 4; do
    compare "adapted CUDA plugin / LLVM's, no-op driver, threads: $threads" 0.95 \
      env LD_LIBRARY_PATH="$adapted_libomptarget:$rest" "$program" "$threads" \
      -- env LD_LIBRARY_PATH="$stock_libomptarget:$rest" "$program" "$threads"
  done
}

if libraries=$(openmp_libraries 19) && build_both_libomptargets -O3; then
  compare_regions "in libomptarget 19 / its own" 19 "$our_libomptarget:$libraries" \
    "$stock_libomptarget:$libraries"
  compare_adapted "$libraries"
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

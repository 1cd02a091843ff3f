#!/usr/bin/env bash
# The tracer beside LIBOMPTARGET_PROFILE of libomptarget 22, each keeping all its spans.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/compare.sh
source "$root/scripts/lib/compare.sh"
# shellcheck source=scripts/lib/llvm.sh
source "$root/scripts/lib/llvm.sh"

if ! libraries=$(openmp_libraries 22); then
  skip "the tracer's benchmarks: no LLVM 22"
  exit
fi
install_project
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export LD_LIBRARY_PATH=$build/prefix/lib:$libraries OMP_TARGET_OFFLOAD=mandatory
regions=20000

clang-22 -O2 "$root/benches/trace/spans.c" -I"$build/prefix/include" -L"$build/prefix/lib" -loffload \
  -o spans
compile_openmp 22 -DREGIONS=$regions "$root/benches/trace/regions.c" -o regions

with_ours() { rm -f ours.json && "$build/prefix/bin/offload" trace -q -o ours.json -- "$@"; }
with_llvms() { LIBOMPTARGET_PROFILE=llvm.json LIBOMPTARGET_PROFILE_GRANULARITY=0 "$@"; }

# The whole life of a process, which is when LLVM has written its file.
wall_time() {
  local start
  start=$(date +%s%N)
  "$@" >/dev/null
  echo $(($(date +%s%N) - start))
}

# added COUNT TRACER COMMAND...   What the tracer adds to the time that COMMAND prints, over COUNT.
added() { echo $((($("${@:2}") - $("${@:3}")) / $1)); }

with_llvms ./regions >/dev/null
llvm_spans=$(grep -o '"ph":"X"' llvm.json | wc -l)

compare "trace: a span, to its thread / LIBOMPTARGET_PROFILE" 0 \
  with_ours ./spans bursts -- added "$llvm_spans" with_llvms ./regions
compare "trace: a span, sustained into the file / the same" 1 \
  with_ours ./spans sustained -- added "$llvm_spans" with_llvms wall_time ./regions
compare "trace: an OpenMP region, to its thread / the same" 3 \
  added $regions with_ours ./regions -- added $regions with_llvms ./regions

compile_openmp 22 "$root/benches/openmp/runtime.c" -o runtime
compare "trace: a solver with 20,000 regions, whole run / untraced" 0 \
  wall_time with_ours ./runtime solver -- wall_time ./runtime solver

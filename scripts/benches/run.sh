#!/usr/bin/env bash
# One binary from clang 22 on our OpenMP runtime and on LLVM 22's, on the host's devices and on a
# CUDA driver that does nothing.
set -euo pipefail
# shellcheck source=scripts/lib/benches.sh
source "$(dirname "$0")/../lib/benches.sh"
# shellcheck source=scripts/lib/gpu_programs.sh
source "$root/scripts/lib/gpu_programs.sh"

# The peer is LLVM 22 as installed. In an unpacked copy libomp would also find and load Archer.
stock='' with_ours=$build/lib/offload/omptarget built=$build/openmp
program=$built/runtime
mkdir -p "$built"
compile_openmp 22 "$root/benches/openmp/runtime.c" -o "$program"
export OMP_TARGET_OFFLOAD=mandatory

# row TITLE TARGET WORK [time|memory]   With the last, it is of the whole process.
row() {
  local command=(${4:+./process_cost "$4"} "$program" "$3")
  compare "$1 / LLVM 22" "$2" env LD_LIBRARY_PATH="$with_ours" "${command[@]}" \
    -- env LD_LIBRARY_PATH="$stock" "${command[@]}"
}

row "run: empty region" 8 empty
row "run: three arrays of 1 KiB" 5 arrays
row "run: the same, already present" 5 present
LD_LIBRARY_PATH=$with_ours compare "run: three arrays of 1 KiB / with no fast paths" 1.2 \
  "$program" arrays -- env OFFLOAD_FAST_PATHS=0 "$program" arrays
row "run: two threads, each on its own data" 5 threads
row "run: a chain of nowait regions" 1.2 nowait
row "run: a region among 100,000 mappings" 3 crowded
unit=B row "run: the memory of one such mapping" 1 mapping
row "run: a struct among 1,000, through a mapper" 1 structs
LD_LIBRARY_PATH=$with_ours compare "run: a struct among 10,000 / ours among 1,000" 1 \
  "$program" structs-tenfold -- "$program" structs
row "run: a process with one region, time" 6 once time
unit=MB row "run: the same, peak memory" 8 once memory
unit=MB row "run: resident after growth to 20 MiB" 1 grown
unit=MB row "run: resident after growth to 200 MiB" 1 grown-tenfold
row "run: a solver with 20,000 regions, whole run" 1.5 solver time
row "run: a region that copies 64 MiB" 1 large

if need_fortran; then
  compile_openmp 22 "$root/benches/openmp/speed_up.c" -lm -o "$built/speed_up_c"
  run_flang -fopenmp-targets=x86_64-pc-linux-gnu -L"$with_ours" "$root/benches/openmp/speed_up.f90" \
    -o "$built/speed_up_fortran"
  LD_LIBRARY_PATH=$with_ours unit=% compare "run: a Fortran loop, all threads' time of one's / C" 0.9 \
    "$built/speed_up_fortran" -- "$built/speed_up_c"
else
  skip "a Fortran loop's speed-up: no flang 22"
fi

need_gpu_compilers || { skip "regions on the no-op driver: no compilers for GPUs" && exit; }
program=$built/runtime-sm_80 with_ours=$PWD/noop:$with_ours stock=$PWD/noop
compile_for_gpu 22 sm_80 "$root/benches/openmp/runtime.c" -o "$program"
NOOP_DRIVER=1 row "run, no-op driver: three arrays of 1 MiB" 3 mebibyte

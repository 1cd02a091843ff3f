#!/usr/bin/env bash
# The tracer from end to end: C programs, OpenMP programs and MPI. The cases are in c-tests/trace.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/openmp_tests.sh
source "$root/scripts/lib/openmp_tests.sh"
# shellcheck source=scripts/lib/gpu_programs.sh
source "$root/scripts/lib/gpu_programs.sh"

build_with_simulator
install_project -DOFFLOAD_EXAMPLES=ON
cases=$root/c-tests/trace programs=$build/trace
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PATH=$build/prefix/bin:$programs:$build/examples-c:$PATH
export saxpy_binary=$build/examples-c/saxpy.bin
export cubin=$build/c-tests/saxpy.cubin foreign_client=$build/c-tests/test_foreign_client

# compile COMPILER NAME [OPTION...]   Builds a program against the installed library, as a user would.
compile() {
  mkdir -p "$programs"
  "$1" -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -pthread "$cases/$2.c" -o "$programs/$2" \
    -I"$build/prefix/include" -L"$build/prefix/lib" -Wl,-rpath,"$build/prefix/lib" -loffload "${@:3}"
}

# run_cases FILE [LABEL]   Runs its test_ functions. The time limit turns a hang into a failure.
run_cases() {
  local name
  while read -r name; do
    echo "${2:-$1}: ${name//_/ }"
    mkdir "$scratch/case"
    # shellcheck disable=SC2016 # for the inner shell
    (cd "$scratch/case" && quietly timeout 600 bash -euo pipefail -c \
      'source "$0/checks.sh"; source "$0/$1.sh"; "test_$2"' "$cases" "$1" "$name" </dev/null) ||
      { say "FAILED: ${name//_/ }" && failures=1; }
    rm -rf "$scratch/case"
  done < <(sed -n 's/^test_\(.*\)() {$/\1/p' "$cases/$1.sh")
}

# build_programs_with_tools VERSION   An OMPT tool as a library that is linked, and compiled in.
build_programs_with_tools() {
  local folder=$built/$1 program=$sources/endings.c
  compile_openmp "$1" "$program" -Wl,--no-as-needed "$folder/tracing_tool.so" -o "$folder/with_linked_tool"
  compile_openmp "$1" -D_GNU_SOURCE "$program" "$sources/tracing_tool.c" -o "$folder/with_own_tool"
  cc "$cases/reopens.c" -o "$folder/reopens" -ldl
}

install_commands jq:jq || { skip "the tracer: no jq" && finish; }
compile cc workload
run_cases recorder
compile cc planted -U_GNU_SOURCE "$root/examples-c/backend.c"
cc -O2 -shared -fPIC "$cases/planted_kernel.c" -o "$programs/planted.kernel"
PLANTED_SOURCE=$cases/planted.c run_cases findings

if fetch_nvtx; then
  compile cc annotated -isystem "$nvtx_include" -ldl
  run_cases annotations
else
  skip "NVTX: no headers"
fi

if install_packages mpich libmpich-dev; then
  compile mpicc.mpich ranks
  run_cases ranks
else
  skip "the tracer under MPI: no MPICH"
fi

for version in 19 22; do
  if libraries=$(openmp_libraries $version); then
    build_programs $version
    build_tracing_tool $version
    build_programs_with_tools $version
    OPENMP_PROGRAMS=$built/$version LD_LIBRARY_PATH=$libraries run_cases openmp "OpenMP $version"
    for program in slow mended; do
      compile_openmp $version -g "$root/examples-c/heat/$program.c" -o "$built/$version/$program"
    done
    OPENMP_PROGRAMS=$built/$version LD_LIBRARY_PATH=$libraries MANUAL=$root/docs/tracing.md \
      run_cases walkthrough "the manual's example, OpenMP $version"
    need_gpu_compilers || { skip "device times under LLVM $version: no compiler for GPUs" && continue; }
    compile_for_gpu $version sm_80 -gline-tables-only "$sources/gpu.c" -o "$built/$version/gpu"
    OPENMP_PROGRAMS=$built/$version LD_LIBRARY_PATH=$libraries:$build/c-tests/simulator/cuda13 \
      SIM_LENIENT=1 SIM_KERNELS=$build/c-tests/simulator/libstand_ins.so run_cases gpu "simulated CUDA under LLVM $version"
  else
    skip "tracing OpenMP programs: no LLVM $version"
  fi
done
finish

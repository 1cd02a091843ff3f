#!/usr/bin/env bash
# The tracer from end to end: C programs and MPI. The cases are in c-tests/trace.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"

build_with_simulator
install_project -DOFFLOAD_EXAMPLES=ON
cases=$root/c-tests/trace programs=$build/trace
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PATH=$build/prefix/bin:$programs:$build/examples-c:$PATH
export saxpy_binary=$build/examples-c/saxpy.bin

# compile COMPILER NAME [OPTION...]   Builds a program against the installed library, as a user would.
compile() {
  mkdir -p "$programs"
  "$1" -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -pthread "$cases/$2.c" -o "$programs/$2" \
    -I"$build/prefix/include" -L"$build/prefix/lib" -Wl,-rpath,"$build/prefix/lib" -loffload "${@:3}"
}

# run_cases FILE   Runs its test_ functions. The time limit turns a hang into a failure.
run_cases() {
  local name
  while read -r name; do
    echo "$1: ${name//_/ }"
    mkdir "$scratch/case"
    # shellcheck disable=SC2016 # for the inner shell
    (cd "$scratch/case" && quietly timeout 600 bash -euo pipefail -c \
      'source "$0/checks.sh"; source "$0/$1.sh"; "test_$2"' "$cases" "$1" "$name" </dev/null) ||
      { say "FAILED: ${name//_/ }" && failures=1; }
    rm -rf "$scratch/case"
  done < <(sed -n 's/^test_\(.*\)() {$/\1/p' "$cases/$1.sh")
}

install_commands jq:jq || { skip "the tracer: no jq" && exit; }
compile cc workload
run_cases recorder
compile cc planted -U_GNU_SOURCE "$cases/modelled.c" "$root/examples-c/backend.c"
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
exit "${failures:-0}"

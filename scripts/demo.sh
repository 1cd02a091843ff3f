#!/usr/bin/env bash
# Builds the library, and runs the SAXPY example on the best device that is there. If it finds a
# clang with OpenMP offloading, it also runs an OpenMP program on our runtime.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
cd "$root"

need_rust
install_commands cmake:cmake make:make cc:gcc objcopy:binutils

say "building in $build"
cmake -S . -B "$build" -DOFFLOAD_EXAMPLES=ON --log-level=WARNING >/dev/null
cmake --build "$build" --target saxpy saxpy_binary omptarget

cd "$build/examples-c"
say "offload inspect saxpy.bin"
../bin/offload inspect saxpy.bin
say "saxpy saxpy.bin"
./saxpy saxpy.bin

for clang in clang-22 clang-19 clang ""; do
  [[ -n $clang ]] && "$clang" --version 2>/dev/null | grep -qE 'version (19|22|23)\.' &&
    "$clang" -O2 -g -fopenmp -fopenmp-targets="$("$clang" -dumpmachine)" "$root/examples-c/openmp.c" \
      -L"$build/lib/offload/omptarget" -o openmp 2>/dev/null && break
done
if [[ -n $clang ]]; then
  say "offload run --trace openmp.json -- ./openmp, built by $clang"
  ../bin/offload run --trace openmp.json -- ./openmp
else
  say "no OpenMP program was run: that takes clang 19 or 22 with libomp, such as clang-22 and libomp-22-dev"
fi

#!/usr/bin/env bash
# Builds the library, and runs the SAXPY example on the best device that is there.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
cd "$root"

need_rust
install_commands cmake:cmake make:make cc:gcc objcopy:binutils

say "building in $build"
cmake -S . -B "$build" -DOFFLOAD_EXAMPLES=ON --log-level=WARNING >/dev/null
cmake --build "$build" --target saxpy saxpy_binary

cd "$build/examples-c"
say "offload inspect saxpy.bin"
../bin/offload inspect saxpy.bin
say "saxpy saxpy.bin"
./saxpy saxpy.bin

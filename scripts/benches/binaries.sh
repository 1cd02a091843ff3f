#!/usr/bin/env bash
# The parser and the command, beside LLVM 22's and NVIDIA's.
set -euo pipefail
# shellcheck source=scripts/lib/benches.sh
source "$(dirname "$0")/../lib/benches.sh"

files=$(mktemp -d)
trap 'rm -rf "$files"' EXIT
offload=$build/bin/offload

cp "$build/c-tests/saxpy.cubin" "$files/image"
"$offload" pack -o "$files/small" --image "$files/image"
truncate -s 1M "$files/image"
"$offload" pack -o "$files/one" --image "$files/image"
for _ in {1..100}; do cat "$files/one"; done >"$files/large"

compare "parse one image: OffloadBinary::create" 0 \
  ./binaries parse 1 "$files/small" -- ./llvm_object parse 1 "$files/small"
compare "list 100 images of 1 MB: extractOffloadBinaries" 500 \
  ./binaries parse 100 "$files/large" -- ./llvm_object parse 100 "$files/large"
for size in small large; do
  compare "offload inspect, $size file: llvm-objdump --offloading" 10 \
    ./process_cost time "$offload" inspect "$files/$size" -- \
    ./process_cost time llvm-objdump-22 --offloading "$files/$size"
done

if ! fetch_wheel curand 'nvidia-curand==10.4.*' || ! fetch_wheel cuobjdump 'nvidia-cuda-cuobjdump==13.*'; then
  skip "extraction: no curand or no cuobjdump"
  exit
fi
curand=$cache/curand/nvidia/cu13/lib/libcurand.so.10

# The nanoseconds that a command takes to fill an empty folder, which is its current one.
time_to_fill() {
  local start
  mkdir "$files/out" && cd "$files/out" || return
  start=$(date +%s%N)
  "$@" >/dev/null || return
  echo $(($(date +%s%N) - start))
  rm -r "$files/out"
}

compare "offload extract, curand (zstd): cuobjdump" 1.5 \
  time_to_fill "$offload" extract "$curand" -- \
  time_to_fill "$cache/cuobjdump/nvidia/cu13/bin/cuobjdump" -xelf all -xptx all "$curand"

#!/usr/bin/env bash
# The example plugin, under stock libomptarget 15 and 16.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/openmp_tests.sh
source "$root/scripts/lib/openmp_tests.sh"

build_project -DOFFLOAD_EXAMPLES=ON
plugin=$build/examples-c

for version in 15 16; do
  if ! libraries=$(openmp_libraries "$version"); then
    skip "the example plugin under libomptarget $version: no clang-$version"
    continue
  fi
  build_programs "$version"
  programs=$built/$version
  try_conformance "$version" LD_LIBRARY_PATH="$plugin:$libraries"
  try_queues "$version" small 0 LD_LIBRARY_PATH="$plugin:$libraries"
  try_queues "$version" small 1 LD_LIBRARY_PATH="$plugin:$libraries" ALSO_KERNELS=1
  try_queues "$version" long 1 LD_LIBRARY_PATH="$plugin:$libraries"
  # 15 does not tell a plugin of `nowait`.
  try_queues "$version" nowait $((version > 15)) LD_LIBRARY_PATH="$plugin:$libraries"

  try "$version: without the plugin, the profiler hears nothing" LD_LIBRARY_PATH="$libraries" \
    "$programs/counted"
  expect 0 '^profiler '

  # With any plugin, 15 crashes at exit after a dlclose.
  ((version == 15)) && continue
  try "$version: dlclose" LD_LIBRARY_PATH="$plugin:$libraries" "$programs/opens_library" \
    "$programs/library" close
  expect_same "the events" "kernel kernel kernel unload closed kernel" \
    "$(lines '^closed|^profiler (kernel|unload)' | sed 's/^profiler //; s/ .*//' | xargs)"
done

cc -Wall -Wextra -Werror "$sources/offer_images.c" -o "$built/offer_images" -ldl
corpus=$root/tests/corpus
try "it takes a host image, and declines the rest" "$built/offer_images" \
  "$plugin/libomptarget.rtl.ppc64.so" "$corpus"/{omp14_device_image.so,README.md} \
  "$corpus"/{cubin120_sm_52.cubin,hsaco_v5_gfx90a.hsaco,bitcode15_nvptx.bc,ptx_crlf.ptx}
expect 1 '^takes .*/omp14_device_image.so$'
expect 5 '^declines '
finish

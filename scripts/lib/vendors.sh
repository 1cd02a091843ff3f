# shellcheck shell=bash disable=SC2154 # common.sh is sourced first
# The vendors' headers and libraries that tests need. None of them needs a GPU.

# fetch_wheel FOLDER REQUIREMENT unpacks a package from PyPI under the cache, once.
fetch_wheel() {
  [[ -d $cache/$1 ]] && return
  python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip || return
  say "fetching $2"
  mkdir -p "$cache"
  rm -rf "$cache/$1.partial"
  quietly python3 -m pip install --no-deps --target "$cache/$1.partial" "$2" &&
    mv "$cache/$1.partial" "$cache/$1"
}

# shellcheck disable=SC2034 # for the suites
nvtx_include=$cache/nvtx/nvidia/nvtx/include
fetch_nvtx() { fetch_wheel nvtx 'nvidia-nvtx-cu12==12.*'; }

# fetch_conda FOLDER PACKAGE... makes an environment from conda-forge under the cache, once.
fetch_conda() {
  [[ -e $cache/$1/complete ]] && return
  command -v micromamba >/dev/null || { say "micromamba is needed for ${*:2}" && return 1; }
  say "fetching ${*:2}"
  quietly micromamba create --yes --prefix "$cache/$1" --channel conda-forge "${@:2}" &&
    touch "$cache/$1/complete"
}

# Builds the project with its tests, and so with the simulated driver.
# shellcheck disable=SC2120 # options are optional
build_with_simulator() {
  fetch_wheel cuda12 nvidia-cuda-runtime-cu12==12.0.146 || skip "the CUDA 12 front: no cuda.h"
  fetch_wheel cuda13 'nvidia-cuda-runtime==13.*' || skip "the CUDA 13 front: no cuda.h"
  fetch_wheel nvcc 'nvidia-cuda-nvcc==13.*' || skip "cubins, and the check of our PTX: no ptxas"
  install_packages libamdhip64-dev || skip "the HIP fronts: no headers"
  install_packages clang-22 lld-22 clang-tools-22 llvm-22 libomp-22-dev liboffload-22-dev ||
    skip "AMD kernels, OpenMP programs and LLVM's own tools: no LLVM 22"
  build_project -DOFFLOAD_TESTS=ON -DOFFLOAD_PTXAS="$cache/nvcc/nvidia/cu13/bin/ptxas" \
    -DOFFLOAD_CUDA12_INCLUDE="$cache/cuda12/nvidia/cuda_runtime/include" \
    -DOFFLOAD_CUDA13_INCLUDE="$cache/cuda13/nvidia/cu13/include" "$@"
}

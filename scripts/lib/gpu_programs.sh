# shellcheck shell=bash disable=SC2154 # common.sh is sourced first
# Builds OpenMP programs for GPUs, on a machine that need not have one.

# shellcheck source=scripts/lib/llvm.sh
source "$root/scripts/lib/llvm.sh"

# Debian's clang 22 has no runtime for GPUs. PyOMP's package carries LLVM 22's.
need_gpu_compilers() {
  install_packages llvm-22 && need_compiler 19 && need_compiler 22 &&
    fetch_conda nvcc12 cuda-nvcc-tools=12.4 && fetch_wheel pyomp pyomp==0.6.0
}

# compile_for_gpu VERSION PROCESSOR ARGUMENT...   Several processors of one vendor have commas between.
compile_for_gpu() {
  local version=$1 libraries options=(-O2 -fopenmp -fopenmp-extensions -nogpulib -foffload-lto -fuse-ld=lld)
  local runtimes=$cache/pyomp/numba/openmp/libs/openmp/lib
  libraries=$(openmp_libraries "$version")
  case $version-$2 in
  19-*) options+=(-lomptarget.devicertl) ;;
  22-sm_*) options+=(-Xoffload-linker "$runtimes/libomptarget-nvptx.bc" --cuda-feature=+ptx78
    "-Wl,--device-compiler=--cuda-feature=+ptx78") ;;
  22-gfx*) options+=(-Xoffload-linker "$runtimes/libomptarget-amdgpu.bc") ;;
  esac
  PATH=$cache/nvcc12/bin:/usr/lib/llvm-$version/bin:$PATH quietly "clang-$version" \
    --offload-arch="$2" -isystem "$(openmp_headers "$version")" -L"$libraries" "${options[@]}" "${@:3}"
}

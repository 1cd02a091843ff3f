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
# No package has the device runtime of 18 or 21. So 21 takes that of 20, for NVIDIA only, and 19 links
# the object of 18, whose source must be the first argument.
compile_for_gpu() {
  local runtimes=$cache/pyomp/numba/openmp/libs/openmp/lib options=(-fopenmp-extensions -nogpulib -foffload-lto)
  [[ $1 != 2[01] ]] || runtimes=$(openmp_libraries 20)
  case $1-$2 in
  18-*)
    local object status=0
    object=$(mktemp --suffix=.o)
    PATH=$cache/nvcc12/bin:$PATH quietly run_clang 18 --offload-arch="$2" "${options[@]}" "${@:3}" -c -o "$object" &&
      compile_for_gpu 19 "$2" "$object" "${@:4}" || status=$?
    rm -f "$object"
    return "$status"
    ;;
  19-*) options+=(-lomptarget.devicertl) ;;
  *-sm_*) options+=(-Xoffload-linker "$runtimes/libomptarget-nvptx.bc" --cuda-feature=+ptx78
    "-Wl,--device-compiler=--cuda-feature=+ptx78") ;;
  *-gfx*) options+=(-Xoffload-linker "$runtimes/libomptarget-amdgpu.bc") ;;
  esac
  PATH=$cache/nvcc12/bin:$PATH quietly run_clang "$1" --offload-arch="$2" "${options[@]}" "${@:3}"
}

# compile_fortran_for_gpu PROCESSOR ARGUMENT...
compile_fortran_for_gpu() {
  local runtimes=$cache/pyomp/numba/openmp/libs/openmp/lib options=(-nogpulib -Xoffload-linker)
  case $1 in
  sm_*) options+=("$runtimes/libomptarget-nvptx.bc" -Xflang -target-feature -Xflang +ptx78
    "-Wl,--device-compiler=--cuda-feature=+ptx78") ;;
  gfx*) options+=("$runtimes/libomptarget-amdgpu.bc") ;;
  esac
  PATH=$cache/nvcc12/bin:$PATH run_flang --offload-arch="$1" "${options[@]}" "${@:2}"
}

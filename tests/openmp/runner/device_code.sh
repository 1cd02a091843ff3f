# shellcheck shell=bash disable=SC2154 # prelude.sh sets the configuration
# Gives the simulated driver the code of each GPU image that a test builds.

# shellcheck source=scripts/lib/gpu_libc.sh
source "$root/scripts/lib/gpu_libc.sh"

# with_device_code COMMAND... -o FILE   Runs a compiler for one GPU, in a folder where it leaves the
# image and its linked bitcode. So the command must have no relative path.
with_device_code() {
  local scratch file keep=("-Wl,--save-temps")
  scratch=$(mktemp -d "$compiled/link.XXXXXX")
  # The wrapper of clang 19 links bitcode itself. Later ones leave that to the device's linker.
  [[ $2 == 19 ]] || keep+=("-Wl,--device-linker=--save-temps")
  (cd "$scratch" && "${@:1:$#-1}" program "${keep[@]}") || return
  # For NVIDIA, flang keeps the program's own code out of the link of bitcode.
  if [[ $1 == *fortran* && $2 == sm_* ]]; then
    (cd "$scratch" && "${@:1:$#-1}" own.bc -c -emit-llvm --offload-device-only &&
      llvm-link-22 own.bc ./*.precodegen.bc -o ./*.precodegen.bc) || return
  fi
  for file in "$scratch"/*.{postopt,precodegen}.bc; do
    [[ ! -e $file ]] || "$root/c-tests/simulator/executor/retarget.py" "$file" "$scratch"/*.img \
      "$simulator/libexecutor.so" "$compiled" || return
  done
  mv "$scratch/program" "${*: -1}" && rm -r "$scratch"
}

# build_unoptimised [SOURCE] [OPTION...]   As `build`, at -O0. The device link of clang 19 crashes at
# that level, so there the link alone is optimised.
build_unoptimised() {
  if [[ $compiler == 19 ]]; then build "$@" -O0 -Wl,--opt-level=O2; else build "$@" -O0 -g; fi
}

# build_with_libc [OPTION...]   As `build`, with LLVM's GPU libc linked in.
build_with_libc() {
  local processor=gfx90a
  [[ $device == hip ]] || processor=sm_80
  need "the source of LLVM 19" libomptarget_source >/dev/null
  cached libc.o compile_gpu_libc "$compiler" "$processor"
  build "$0" "$@" "$PWD/libc.o"
}

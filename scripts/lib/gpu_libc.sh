# shellcheck shell=bash disable=SC2154 # common.sh is sourced first
# Builds the parts of LLVM's GPU libc that call the host. No package has that library.

# shellcheck source=scripts/lib/llvm.sh
source "$root/scripts/lib/llvm.sh"

# Prints one source file for the whole library. Its arguments name further parts.
gpu_libc_source() {
  printf '#include "src/%s.cpp"\n' __support/{RPC/rpc_client,OSUtil/gpu/{exit,io}} gpu/rpc_fprintf \
    assert/gpu/__assert_fail stdlib/{gpu/abort,_Exit} "$@" \
    stdio/gpu/{std{in,out,err},{,f}printf,{,f}puts,putchar,f{putc,write,flush,open,close,gets,getc,seek},remove}
}

# The stream is its own type in each of the library's files, so only one file may have it.
rename_stream_stubs() { awk '/\} stub;/ { n++ } { gsub(/stub/, "stub" n); print }'; }

# Gives LLVM 19's client the protocol of 20 to 22, whose source is not to be had: opcodes of 32 bits
# from another base, and a variable that is the client itself.
with_later_protocol() {
  sed -E 's/uint16_t (opcode|get_opcode)/uint32_t \1/; s/RPC_NOOP = 0/&x63000000/
    s/^(extern )?Client client;/[[gnu::visibility("protected")]] \1Client client asm("__llvm_rpc_client");/
    s/^extern "C" .*\*__llvm_libc_rpc_client =/[[maybe_unused]] static const void *unused =/'
}

# compile_gpu_libc VERSION PROCESSORS -o OBJECT   Makes an object to link into a program of that clang.
compile_gpu_libc() {
  local source scratch processor triple images=() parts=() adapt=cat
  source=$(libomptarget_source)/libc && scratch=$(mktemp -d) || return
  (($1 == 19)) || adapt=with_later_protocol
  # On NVIDIA, later releases leave malloc to CUDA.
  [[ $1 != 19 && $2 == sm_* ]] || parts=(__support/GPU/allocator stdlib/gpu/{malloc,free})
  printf '%s\n' '#include "hdr/types/FILE.h"' '#define EOF (-1)' \
    'extern "C" FILE *stdin, *stdout, *stderr;' >"$scratch/stdio.h"
  touch "$scratch"/{assert,stdlib,errno}.h
  # The headers of this folder have no guards.
  mkdir -p "$scratch/src/stdio" && cp -r "$source/src/stdio/gpu" "$scratch/src/stdio"
  sed -i '1i #pragma once' "$scratch"/src/stdio/gpu/*.h
  for processor in ${2//,/ }; do
    local options=(-x c++ -std=c++17 -O2 -w -nogpulib -nostdlibinc -ffreestanding -fno-exceptions -fno-rtti
      -fvisibility=hidden -DLIBC_NAMESPACE=__llvm_libc_19 -DLIBC_COPT_PUBLIC_PACKAGING -DLIBC_FULL_BUILD)
    case $processor in
    sm_*) triple=nvptx64-nvidia-cuda options+=(-march="$processor" --cuda-feature=+ptx78) ;;
    gfx*) triple=amdgcn-amd-amdhsa options+=(-mcpu="$processor" -Xclang -mcode-object-version=none) ;;
    esac
    gpu_libc_source "${parts[@]}" |
      clang-19 --target="$triple" "${options[@]}" -I"$scratch" -I"$source" -I"$source/include" -E -P - |
      rename_stream_stubs | "$adapt" |
      clang-19 --target="$triple" "${options[@]}" -flto -emit-llvm -c - -o "$scratch/$processor.bc" || return
    images+=("--image=file=$scratch/$processor.bc,triple=$triple,arch=$processor,kind=openmp")
  done
  quietly "/usr/lib/llvm-$1/bin/clang-offload-packager" "${images[@]}" -o "$scratch/images" &&
    "clang-$1" -c -x c /dev/null -Xclang -fembed-offload-object="$scratch/images" "${@:3}" && rm -r "$scratch"
}

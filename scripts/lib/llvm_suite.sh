# shellcheck shell=bash disable=SC2154 # common.sh and openmp_tests.sh are sourced first
# LLVM 19's own tests of libomptarget on the host, pointed at another library.

# run_llvm_suite VERSION LIBRARY_FOLDER WORK_FOLDER LEFT_OUT [NAME=VALUE...]
# LEFT_OUT is a pattern. Prints lit's line for each test.
run_llvm_suite() {
  local version=$1 work=$3 source libraries bin host=x86_64-pc-linux-gnu
  source=$(libomptarget_source)/offload/test libraries=$(openmp_libraries "$version")
  bin=/usr/lib/llvm-19/bin
  rm -rf "$work" && mkdir -p "$work"
  # The tests name the GPU's runtime even for the host.
  ar rc "$work/libomptarget.devicertl.a"
  cat >"$work/lit.site.cfg" <<CONFIG
vars(config).update(
    test_c_compiler="clang-$version", test_cxx_compiler="clang++-$version", test_fortran_compiler="",
    test_compiler_features=["clang", "clang-$version"], test_openmp_flags="-fopenmp -pthread",
    test_extra_flags="-fuse-ld=lld -L$libraries", operating_system="Linux",
    libomptarget_all_targets=["$host", "aarch64-unknown-linux-gnu", "amdgcn-amd-amdhsa",
        "nvptx64-nvidia-cuda", "powerpc64-ibm-linux-gnu", "powerpc64le-ibm-linux-gnu"],
    libomptarget_current_target="$host", libomptarget_obj_root="$work",
    library_dir="$2", llvm_library_dir="$2", llvm_lib_directory="$2", llvm_library_intdir="$work",
    omp_header_directory="$(openmp_headers "$version")", omp_host_rtl_directory="$libraries",
    bin_llvm_tools_dir="$bin", libomptarget_filecheck="$bin/FileCheck", libomptarget_not="$bin/not",
    cuda_path="", cuda_libdir="", libomptarget_debug=False, has_libomptarget_ompt=True,
    libomptarget_has_libc=False)
lit_config.load_config(config, "$source/lit.cfg")
CONFIG
  env -u OMP_TARGET_OFFLOAD CHECK_OPENMP_ENV="${*:5}" python3 "$bin/../build/utils/lit/lit.py" \
    --verbose --filter-out "$4" "$work" >"$work/log" 2>&1 || true
  sed -nE 's/^([A-Z]+): .* :: (\S+) \([0-9]+ of [0-9]+\)$/\1 \2/p' "$work/log" | sort
}

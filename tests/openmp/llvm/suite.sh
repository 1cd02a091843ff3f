# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# LLVM 19's own tests of libomptarget, on the host.

# Those of the suite that can run on a host.
HOST_TESTS=137

# configure_suite [FLAG]   Writes the configuration that points the suite at our runtime.
configure_suite() {
  local bin=/usr/lib/llvm-19/bin host=x86_64-pc-linux-gnu
  need "the source of LLVM 19" quietly libomptarget_source
  cp -r "$(libomptarget_source)/offload/test" source
  grep -rlE 'omptarget( |$)' source/*/ | xargs sed -Ei -f "$tests/llvm/our_words.sed"
  # The tests name the GPU's runtime even for the host.
  mkdir work
  ar rc work/libomptarget.devicertl.a
  cat >work/lit.site.cfg <<CONFIG
vars(config).update(
    test_c_compiler="clang-$compiler", test_cxx_compiler="clang++-$compiler", test_fortran_compiler="",
    test_compiler_features=["clang", "clang-$compiler"], test_openmp_flags="-fopenmp -pthread",
    test_extra_flags="-fuse-ld=lld -L$libraries ${1:-}", operating_system="Linux",
    libomptarget_all_targets=["$host", "aarch64-unknown-linux-gnu", "amdgcn-amd-amdhsa",
        "nvptx64-nvidia-cuda", "powerpc64-ibm-linux-gnu", "powerpc64le-ibm-linux-gnu"],
    libomptarget_current_target="$host", libomptarget_obj_root="$PWD/work",
    library_dir="$our_runtime", llvm_library_dir="$our_runtime", llvm_lib_directory="$our_runtime", llvm_library_intdir="$PWD/work",
    omp_header_directory="$(openmp_headers "$compiler")", omp_host_rtl_directory="$libraries",
    bin_llvm_tools_dir="$bin", libomptarget_filecheck="$bin/FileCheck", libomptarget_not="$bin/not",
    cuda_path="", cuda_libdir="", libomptarget_debug=False, has_libomptarget_ompt=True,
    libomptarget_has_libc=False)
lit_config.load_config(config, "$PWD/source/lit.cfg")
CONFIG
}

# ON: ours 19 22
test_our_runtime() {
  configure_suite
  touch receipt
  exempt=$(awk -v version="$compiler" '$1 ~ version { print $2 }' "$tests/llvm/exemptions.txt")
  env -u OMP_TARGET_OFFLOAD CHECK_OPENMP_ENV="OFFLOAD_RUN_RECEIPT=$PWD/receipt" \
    python3 /usr/lib/llvm-19/build/utils/lit/lit.py --verbose \
    --filter-out ":: ($(paste -sd'|' <<<"$exempt"))$" work >log 2>&1 || fail "$(lines '^[A-Z]*FAIL: ' log)"
  expect $((HOST_TESTS - $(wc -l <<<"$exempt"))) '^PASS: ' log
  # The programs link to our own soname, so no other runtime can have taken them.
  find work -type f -executable -exec readelf -d {} + >needs
  expect 0 'NEEDED.*libomptarget' needs
  says 'NEEDED.*liboffload_omp' needs
  (($(sort -u receipt | wc -l) >= 90)) || fail "too few of its programs used our runtime"
}

# ON: ours 22
test_our_sanitizer() {
  local settings="OFFLOAD_SANITIZE=1 OFFLOAD_SANITIZE_LOG=$PWD/findings"
  local known=$tests/llvm/findings.txt unseen=fails
  configure_suite -g
  touch findings
  has_watchpoints || unseen='fails|lost_result'
  exempt=$(awk '$1 ~ 22 { print $2 }' "$tests/llvm/exemptions.txt" && awk '$2 == "fails" { print $1 }' "$known")
  exempt=$(sort -u <<<"$exempt")
  env -u OMP_TARGET_OFFLOAD CHECK_OPENMP_ENV="$settings" python3 /usr/lib/llvm-19/build/utils/lit/lit.py --verbose \
    --filter-out ":: ($(paste -sd'|' <<<"$exempt"))$" work >log 2>&1 || fail "$(lines '^[A-Z]*FAIL: ' log)"
  expect $((HOST_TESTS - $(wc -l <<<"$exempt"))) '^PASS: ' log
  expect_same "the findings" "$(awk -v unseen="$unseen" '/^[a-z]/ && $2 !~ unseen { print $1, $2 }' "$known" | sort)" \
    "$(jq -r '"\(.places.mapped.file | sub(".*/source/"; "")) \(.kind)"' findings | sort -u)"
}

# ON: plugin 19
test_our_plugin() {
  build_tool load_profiler.c
  ln -sf "$libraries/libomptarget.devicertl.a" "$our_libomptarget"
  env -u OMP_TARGET_OFFLOAD \
    CHECK_OPENMP_ENV="LD_LIBRARY_PATH=$LD_LIBRARY_PATH OFFLOAD_PROFILER=$PWD/load_profiler.so LOAD_LOG=$PWD/loads" \
    ninja -C "$our_libomptarget" check-libomptarget-x86_64-pc-linux-gnu >log 2>&1 || true
  # With LLVM's own host plugin 133 pass, and these four fail unless there are more cores.
  expect 1 '^ *Passed *: +13[3-7] ' log
  sed -E '\%api/ompx_3d\.c(pp)? |offloading/thread_state_[12]\.c %d' log >others
  expect 0 '^FAIL: ' others
  # The rest load no image, as most have no region to run.
  (($(sort -u loads | wc -l) >= 110)) || fail "too few of its programs loaded an image through the library"
}

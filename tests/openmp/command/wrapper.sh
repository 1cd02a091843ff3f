# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# How `offload run` gets our runtime into a program, and what it says when it cannot.

# expect_unserved PATTERN COMMAND...
expect_unserved() {
  run_directly offload run -- "${@:2}"
  expect 1 "^offload: the command did not get our runtime: .*$1"
}

# ON: ours 22
test_an_rpath_is_overridden() {
  build counted.c -Wl,--disable-new-dtags,-rpath,"$libraries"
  runtime=none run_profiled LD_DEBUG=files LD_DEBUG_OUTPUT=loader offload run -- env ./counted
  expect_counted_work profiler
  cat loader.* >out
  says liboffload_omp out
  expect 0 libLLVM
  expect_unserved --preload sh -c 'exec ./counted'
  runtime=none run_profiled offload run --preload -- sh -c 'exec ./counted'
  expect_counted_work profiler
}

test_programs_that_cannot_be_served_are_told_why() {
  printf '#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n' >plain.c
  cc -fopenmp plain.c -o gcc
  LD_LIBRARY_PATH='' expect_unserved "gcc's libgomp" ./gcc
  cc -fopenmp -static plain.c -o static
  expect_unserved "linked statically" ./static
  clang-22 -fopenmp -isystem "$(openmp_headers 22)" -L"$libraries" plain.c -o no_target
  expect_unserved "without offloading" ./no_target
}

test_an_installation_that_was_moved_still_traces() {
  build counted.c
  cp -r "$prefix" "moved elsewhere"
  run_directly "moved elsewhere/bin/offload" run --trace trace.json -- ./counted
  expect 1 '^ +3 .* in_a_loop, line 18$'
  expect 0 '^offload: '
  rm -r "moved elsewhere"
}

test_a_trace_has_regions_lines_and_variables() {
  build counted.c
  run_directly offload run -q --trace trace.json -- ./counted
  work_in_ranges trace.json >out
  expect 4 '^kernel,target nowait,without_waiting,35,,.*counted.c$'
  expect 4 '^[a-z]+,target,once,11,lane\[0:COUNT\],.*counted.c$'
  expect 60 .
}

test_it_may_be_nested() {
  build counted.c
  run_directly offload run -- sh -c 'offload run --preload -- ./counted'
  expect 0 '^offload: '
  run_directly offload run -- offload run -- true
  expect 1 'did not get our runtime'
}

test_preloading_survives_a_scripts_own_library_path() {
  build counted.c
  cp -r "$prefix" "with a space"
  for command in offload "with a space/bin/offload"; do
    runtime=none run_profiled "$command" run --preload -- sh -c "LD_LIBRARY_PATH='$libraries' ./counted"
    expect_counted_work profiler
    expect 0 '^(offload: |ERROR: ld.so)'
  done
  rm -r "with a space"
}

# build_against SONAME   Makes a runtime with that name, which says that it was called, and programs
# that need it: ./by_path, ./by_rpath, and ./through_library, which has an RPATH too.
build_against() {
  local rpath=-Wl,--disable-new-dtags,-rpath,$PWD/theirs:$libraries
  rm -rf theirs && mkdir theirs
  cc -shared -fPIC -xc - -Wl,-soname,"$1" -o "theirs/$1" \
    <<<'int puts(const char *); int omp_get_num_devices(void) { return puts("their runtime"); }'
  echo 'int omp_get_num_devices(void); void work(void) { omp_get_num_devices(); }' >work.c
  echo 'void work(void); int main(void) { work(); }' >main.c
  cc -shared -fPIC work.c "theirs/$1" -o theirs/libwork.so
  cc main.c work.c "theirs/$1" -o by_path
  cc main.c work.c "theirs/$1" "$rpath" -o by_rpath
  cc main.c -Ltheirs -lwork "$rpath" -o through_library
}

test_a_libomptarget_that_we_do_not_serve_is_left_in_place() {
  LD_LIBRARY_PATH=$PWD/theirs
  for pair in ':clang 14' '.15:clang 15' '.17:clang 17' ".19.0git:ROCm's"; do
    name=libomptarget.so${pair%:*}
    build_against "$name"
    for arguments in ./by_path ./by_rpath '--preload ./by_path' '--preload ./through_library'; do
      # shellcheck disable=SC2086 # it may be two words
      run_directly offload run $arguments
      expect 1 '^their runtime$'
      expect 1 "^offload: .* needs $name, from ${pair#*:}.* stays on that runtime"
    done
    run_directly offload run -- sh -c ./by_path
    expect 1 '^their runtime$'
  done
}

test_each_release_that_we_serve_has_its_name() {
  LD_LIBRARY_PATH=$PWD/theirs
  for release in 18 19 20 21 22 23; do
    build_against "libomptarget.so.$release.1"
    for program in ./by_path ./by_rpath; do
      run_directly LD_DEBUG=files OMP_TARGET_OFFLOAD=disabled offload run -- "$program"
      expect 0 '^their runtime$|stays on that runtime'
      expect 1 "calling init: $our_runtime/(libomptarget.so.$release.1|liboffload_omp.so)$"
    done
  done
}

test_a_program_with_no_device_code_gets_no_false_advice() {
  cc -xc - -Wl,--no-as-needed -L"$libraries" -lomptarget -o idle <<<'int main(void) { return 0; }'
  expect_unserved 'idle has no device code of its own' ./idle
  run_directly offload run --preload -- true
  expect 1 'did not get our runtime'
  expect 0 preload
}

test_linking_with_its_folder_first_gives_our_runtime() {
  for linker in bfd lld; do
    clang-22 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -isystem "$(openmp_headers 22)" -fuse-ld=$linker \
      -L"$our_runtime" -L"$libraries" "$tests/support/counted.c" -o counted
    readelf -d counted >out
    expect 1 'NEEDED.*liboffload_omp.so'
    expect 0 'NEEDED.*libomptarget'
  done
}

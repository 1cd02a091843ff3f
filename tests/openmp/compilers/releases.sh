# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# Which releases of clang get our runtime.

# No package has the libomptarget of 21 or 23, so the other tests link their programs to that of 22.
# ON: ours 21 23
test_a_program_that_needs_its_own_releases_library_is_served() {
  local soname=libomptarget.so.$compiler.1
  mkdir own
  printf 'void __tgt_%s(void) {}\n' register_lib unregister_lib target_kernel >own/empty.c
  echo 'VERS1.0 { global: *; };' >own/exports.map
  cc -shared -fPIC own/empty.c -o own/libomptarget.so -Wl,-soname,"$soname",--version-script=own/exports.map
  ln -s libomptarget.so "own/$soname"
  build ../process/exits.c "$PWD/own/libomptarget.so" -Wl,--no-as-needed,-lomp,--as-needed,--disable-new-dtags,-rpath,"$PWD/own"
  says "NEEDED.*$soname" <(readelf -d exits)
  run ./exits
  expect 1 '^leaving$'
}

# ON: ours 14 15 16 17
test_an_earlier_release_is_told_so_and_keeps_its_own_runtime() {
  build counted.c
  runtime=none attempt LIBOMPTARGET_INFO=16 offload run -- ./counted
  expect 1 '^offload: the command did not get our runtime: .*counted needs libomptarget.so.*clang 1[89]'
  expect 1 '^offload: '
}

# ON: ours 15 16 17
test_an_earlier_release_that_is_forced_onto_our_runtime_is_refused() {
  build counted.c
  run_to_failure LD_PRELOAD="$our_runtime/liboffload_omp.so" ./counted
  expect 1 '^offload: error: .*clang 1[789]'
  expect 0 '^results '
}

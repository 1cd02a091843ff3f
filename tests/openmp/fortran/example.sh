# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# The Fortran example, built in both of the ways that the manual gives.

example=$root/examples-c/heat/heat.f90

# After 100 steps the peak is 1000 times the binomial coefficient (200 over 100), over 4^100.
expect_result() { expect 1 '^peak 56.35, total 1000.00$'; }

# ON: ours 22
test_with_our_folder_on_the_link_path() {
  build "$example"
  run_directly offload run -q --trace trace.json -- ./heat
  expect_result
  same 200 "$(summary '.processes[0].kernels' trace.json)"
}

test_with_the_cmake_target() {
  need "flang 22" need_fortran
  cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.20)
project(heat C Fortran)
find_package(Offload REQUIRED)
add_executable(heat "$example")
target_link_libraries(heat PRIVATE Offload::omptarget)
END
  cmake -S . -B built -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_Fortran_COMPILER=flang-22
  cmake -S . -B built -DCMAKE_Fortran_FLAGS="-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu" \
    -DCMAKE_Fortran_STANDARD_LIBRARIES="-L$libraries"
  cmake --build built
  run_directly OFFLOAD_TRACE=trace.json built/heat
  expect_result
  same 200 "$(summary '.processes[0].kernels' trace.json)"
}

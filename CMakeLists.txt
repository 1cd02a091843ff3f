cmake_minimum_required(VERSION 3.20)

file(STRINGS Cargo.toml version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(Offload VERSION ${version} LANGUAGES C
  DESCRIPTION "Pools, profiler hooks, a device-binary parser and backends for offloading runtimes")

option(OFFLOAD_CUDA "Build the CUDA backend; it needs no toolkit" ON)
option(OFFLOAD_HIP "Build the HIP backend; it needs no ROCm" ON)
option(OFFLOAD_EXAMPLES "Build the examples" OFF)
option(OFFLOAD_TESTS "Build the C and C++ tests, and the examples" OFF)
option(OFFLOAD_BENCHMARKS "With the tests, build the benchmarks" OFF)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, under the prefix")
endif()
include(GNUInstallDirs)

# For our own C and C++ only.
add_compile_options(-Wall -Wextra)

include(cmake/Library.cmake)
include(cmake/OffloadImages.cmake)
add_subdirectory(crates)
add_subdirectory(plugins)
include(cmake/Install.cmake)

if(OFFLOAD_TESTS)
  enable_testing()
endif()
if(OFFLOAD_EXAMPLES OR OFFLOAD_TESTS)
  add_subdirectory(examples-c)
endif()
if(OFFLOAD_TESTS)
  add_subdirectory(c-tests)
endif()
if(OFFLOAD_TESTS AND OFFLOAD_BENCHMARKS)
  add_subdirectory(benches)
endif()

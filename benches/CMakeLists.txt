# scripts/bench.sh installs the peers, and builds this with the tests.

enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(Threads REQUIRED)
add_compile_definitions(_GNU_SOURCE)
set(llvm /usr/lib/llvm-22)

add_library(measure STATIC measure.c)
target_link_libraries(measure PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

function(add_bench name source)
  add_executable(bench_${name} ${source})
  set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(bench_${name} PRIVATE measure ${ARGN})
endfunction()

add_library(peers SHARED peers.cpp)
set(array_queue "${CMAKE_CURRENT_BINARY_DIR}/cargo/release/libarray_queue.so")
add_custom_command(OUTPUT "${array_queue}" DEPENDS array-queue/src/lib.rs
  COMMAND "${OFFLOAD_CARGO}" build --quiet --release --locked --package array-queue
    --target-dir "${CMAKE_CURRENT_BINARY_DIR}/cargo"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" VERBATIM)

add_bench(pools "pools.c;${array_queue}" Offload::offload peers "${array_queue}")
add_bench(hooks hooks.c Offload::offload peers)
add_bench(devices devices.c Offload::offload)
add_bench(binaries binaries.c Offload::offload)
add_bench(liboffload liboffload.c ${llvm}/lib/libLLVMOffload.so)
target_include_directories(bench_liboffload SYSTEM PRIVATE ${llvm}/include/offload)
add_bench(llvm_object llvm_object.cpp ${llvm}/lib/libLLVM.so)
target_include_directories(bench_llvm_object SYSTEM PRIVATE ${llvm}/include)
add_executable(process_cost process_cost.c)

add_library(noop_driver SHARED noop_driver.c)
target_include_directories(noop_driver SYSTEM PRIVATE "${OFFLOAD_CUDA13_INCLUDE}")
set_target_properties(noop_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/noop")

add_custom_command(OUTPUT empty_region DEPENDS empty_region.c measure
  COMMAND "${OFFLOAD_CLANG}" -O2 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu
    "${CMAKE_CURRENT_SOURCE_DIR}/empty_region.c" $<TARGET_FILE:measure> -o empty_region
  VERBATIM)
add_custom_target(bench_empty_region ALL DEPENDS empty_region)

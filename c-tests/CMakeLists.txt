enable_language(CXX)
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
find_package(Threads REQUIRED)
add_compile_options(-Werror)

set(OFFLOAD_PTXAS "" CACHE FILEPATH "NVIDIA's assembler, to check our PTX and make cubins")
find_program(OFFLOAD_CLANG clang-22)
find_path(OFFLOAD_LIBOFFLOAD OffloadAPI.h PATHS /usr/lib/llvm-22/include/offload)

add_subdirectory(simulator)
add_subdirectory(harness)

# offload_test(<name> <where> <command>...) runs a command on the host, or on a simulated front.
function(offload_test name where)
  set(environment OFFLOAD_BACKENDS=host TEST_BACKEND=host)
  if(NOT where STREQUAL host)
    string(REGEX MATCH "^[a-z]+" backend ${where})
    set(environment OFFLOAD_BACKENDS=${backend},host TEST_BACKEND=${backend} SIM_EXPECT_CLEAN=1
      "SIM_KERNELS=$<TARGET_FILE:stand_ins>"
      "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:simulator_${where}>")
    string(APPEND name ".simulated_${where}")
  endif()
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
  set(last_test ${name} PARENT_SCOPE)
endfunction()

function(offload_test_program name source)
  add_executable(test_${name} ${source})
  target_link_libraries(test_${name} PRIVATE harness ${ARGN})
endfunction()

# A test that scripts/sanitize.sh runs too.
function(offload_api_test name program)
  foreach(where IN LISTS ARGN)
    offload_test(${name} ${where} sh -c "exec $TEST_LAUNCHER \"$0\"" $<TARGET_FILE:test_${program}>)
    set_property(TEST ${last_test} PROPERTY LABELS api)
  endforeach()
endfunction()

foreach(name binary clock host model pool process profiler records shortcuts soak streamless)
  offload_test_program(${name} ${name}.c Offload::offload)
endforeach()
offload_test_program(owners owners.cpp Offload::offload)
target_compile_options(test_owners PRIVATE -fno-exceptions -fno-rtti)
target_compile_definitions(test_binary PRIVATE CORPUS="${PROJECT_SOURCE_DIR}/tests/corpus")
add_library(calling_kernel MODULE calling_kernel.c)
target_compile_definitions(test_shortcuts PRIVATE CALLING_KERNEL="$<TARGET_FILE:calling_kernel>")
foreach(name binary host owners pool process profiler shortcuts)
  offload_api_test(${name} ${name} host)
endforeach()
offload_api_test(records records host ${fronts})
offload_api_test(streamless streamless host ${newest_fronts})
offload_api_test(model model host ${newest_fronts})
foreach(front IN LISTS newest_fronts)
  offload_test(clock ${front} test_clock)
endforeach()
offload_test(clock host test_clock with_no_profiler_no_clock_is_read)

# The default profiler's routes, and plugins, over each library.
add_library(counting_profiler MODULE counting_profiler.c)
target_include_directories(counting_profiler PRIVATE ../include)
add_executable(reload reload.c)
target_include_directories(reload PRIVATE ../include)
target_link_libraries(reload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(test_process PRIVATE PLUGINS="${CMAKE_CURRENT_BINARY_DIR}")
set(library_shared Offload::offload)
set(library_static Offload::offload_static)
foreach(linking shared static)
  foreach(has_hook 0 1)
    set(name default_profiler_${linking}_${has_hook})
    offload_test_program(${name} default_profiler.c ${library_${linking}})
    target_compile_definitions(test_${name} PRIVATE
      HAS_HOOK=${has_hook} COUNTING_PROFILER="$<TARGET_FILE:counting_profiler>")
    offload_api_test(${name} ${name} host)
  endforeach()
  foreach(number 1 2)
    add_library(plugin_${linking}_${number} MODULE plugin.c)
    target_link_libraries(plugin_${linking}_${number} PRIVATE ${library_${linking}})
  endforeach()
  offload_test(reload_${linking} host reload $<TARGET_FILE:plugin_${linking}_1>)
endforeach()

# What the drivers see.
foreach(front IN LISTS fronts)
  foreach(name cache contracts faults)
    offload_test_program(${name}_${front} ${name}.c Offload::offload simulator_${front})
    string(REGEX MATCH "^cuda" is_cuda ${front})
    target_compile_definitions(test_${name}_${front} PRIVATE IS_CUDA=$<BOOL:${is_cuda}>)
  endforeach()
  offload_api_test(cache cache_${front} ${front})
  offload_api_test(contracts contracts_${front} ${front})
  offload_test(faults ${front} test_faults_${front})
endforeach()
if(newest_fronts STREQUAL "cuda13;hip6")
  offload_api_test(soak soak hip6)
  set_property(TEST soak.simulated_hip6 APPEND PROPERTY ENVIRONMENT OFFLOAD_BACKENDS=
    "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:simulator_cuda13>:$<TARGET_FILE_DIR:simulator_hip6>")
endif()

# The conformance suite and the example, on every backend.
set(saxpy_binary "${PROJECT_BINARY_DIR}/examples-c/saxpy.bin")
foreach(where host ${fronts})
  string(REGEX MATCH "^[a-z]+" backend ${where})
  offload_test(conformance ${where} Offload::command check --strict)
  set_property(TEST ${last_test} APPEND PROPERTY ENVIRONMENT
    OFFLOAD_BACKENDS=${backend} OFFLOAD_HOST_DEVICES=2)
  offload_test(saxpy ${where} sh -ec "out=$(\"$0\" \"$1\") && echo $out | grep '(${backend} backend)'"
    $<TARGET_FILE:saxpy> "${saxpy_binary}")
endforeach()
offload_test(conformance_synchronous host Offload::command check)
set_property(TEST ${last_test} APPEND PROPERTY ENVIRONMENT OFFLOAD_SYNCHRONOUS=1)
offload_test(conformance_example_backend host Offload::command check
  --backend $<TARGET_FILE:example_backend>)
set_property(TEST ${last_test} APPEND PROPERTY ENVIRONMENT OFFLOAD_BACKENDS=example)

if(OFFLOAD_CLANG)
  add_custom_command(OUTPUT openmp_kernel DEPENDS openmp_kernel.c
    COMMAND "${OFFLOAD_CLANG}" -O1 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu
      "${CMAKE_CURRENT_SOURCE_DIR}/openmp_kernel.c" -o openmp_kernel
    VERBATIM)
  add_custom_target(openmp_program ALL DEPENDS openmp_kernel)
  offload_test_program(openmp_image openmp_image.c Offload::offload)
  offload_test(openmp_image host test_openmp_image)
endif()

# The simulator itself.
if(cuda13 IN_LIST fronts)
  offload_test_program(strictness strictness.cpp Offload::offload simulator_cuda13)
  target_include_directories(test_strictness SYSTEM PRIVATE "${OFFLOAD_CUDA13_INCLUDE}")
  offload_test(strictness cuda13 test_strictness)
endif()
if(cuda13 IN_LIST fronts AND EXISTS "${OFFLOAD_PTXAS}" AND OFFLOAD_LIBOFFLOAD)
  foreach(ptx src/cli/check/kernels examples-c/kernels/saxpy)
    get_filename_component(name ${ptx} NAME)
    add_custom_command(OUTPUT ${name}.cubin DEPENDS ../${ptx}.ptx
      COMMAND "${OFFLOAD_PTXAS}" -arch sm_80 "${PROJECT_SOURCE_DIR}/${ptx}.ptx" -o ${name}.cubin
      VERBATIM)
  endforeach()
  add_custom_target(cubins ALL DEPENDS kernels.cubin saxpy.cubin)
  offload_test(conformance_cubin cuda13 Offload::command check --strict --device 0
    --kernels kernels.cubin)
  offload_test_program(foreign_client foreign_client.c Offload::offload
    "${OFFLOAD_LIBOFFLOAD}/../../lib/libLLVMOffload.so")
  target_include_directories(test_foreign_client SYSTEM PRIVATE "${OFFLOAD_LIBOFFLOAD}")
  offload_test(foreign_client cuda13 test_foreign_client)
  set_property(TEST ${last_test} APPEND PROPERTY ENVIRONMENT CUBIN=saxpy.cubin)
endif()

# Each front is built where its vendor's headers are at hand; scripts/lib/vendors.sh fetches them.

set(OFFLOAD_CUDA12_INCLUDE "" CACHE PATH "The folder of cuda.h 12.0")
set(OFFLOAD_CUDA13_INCLUDE "" CACHE PATH "The folder of cuda.h 13")
find_path(OFFLOAD_HIP_INCLUDE hip/hip_runtime_api.h DOC "The headers of ROCm 5")

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_library(simulator_core OBJECT amd_metadata.cpp core.cpp device_code.cpp image.cpp memory.cpp
  modules.cpp openmp.cpp program.cpp streams.cpp)
set_target_properties(simulator_core PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(stand_ins MODULE stand_ins.c)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(executor MODULE executor/amdgcn.cpp executor/cuda_library.cpp executor/nvptx.cpp
    executor/threads.cpp)
  # It walks the frames of each GPU thread's stack.
  target_compile_options(executor PRIVATE -O2 -fno-omit-frame-pointer -fno-optimize-sibling-calls)
  target_link_options(executor PRIVATE LINKER:-z,nodelete)
  set_target_properties(executor PROPERTIES CXX_VISIBILITY_PRESET default)
endif()

function(add_front front library version include)
  add_library(simulator_${front} SHARED ${ARGN})
  target_link_libraries(simulator_${front} PRIVATE simulator_core Threads::Threads dl)
  # A definition that differs from the header's would be an overload, and go unnoticed.
  target_compile_options(simulator_${front} PRIVATE -Werror=missing-declarations)
  target_include_directories(simulator_${front} SYSTEM PRIVATE "${include}")
  target_include_directories(simulator_${front} INTERFACE .)
  target_link_options(simulator_${front} PRIVATE LINKER:-z,nodelete,-Bsymbolic)
  set_target_properties(simulator_${front} PROPERTIES OUTPUT_NAME ${library} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${front}")
  set(fronts ${fronts} ${front} PARENT_SCOPE)
endfunction()

foreach(version 12 13)
  if(EXISTS "${OFFLOAD_CUDA${version}_INCLUDE}/cuda.h")
    add_front(cuda${version} cuda 1 "${OFFLOAD_CUDA${version}_INCLUDE}"
      cuda_front.cpp cuda_others.cpp)
  endif()
endforeach()
# Their tests need a compiler for AMD kernels too.
if(OFFLOAD_HIP_INCLUDE AND OFFLOAD_CLANG)
  foreach(version 5 6)
    add_front(hip${version} amdhip64 ${version} "${OFFLOAD_HIP_INCLUDE}" hip_front.cpp)
    target_compile_definitions(simulator_hip${version} PRIVATE
      __HIP_PLATFORM_AMD__ SIM_ROCM=${version})
  endforeach()
endif()
set(fronts ${fronts} PARENT_SCOPE)
list(FILTER fronts INCLUDE REGEX "cuda13|hip6")
set(newest_fronts ${fronts} PARENT_SCOPE)

# Builds as part of offload, or alone against an installed one.
cmake_minimum_required(VERSION 3.20)
project(OffloadExamples LANGUAGES C)

if(NOT TARGET Offload::offload)
  find_package(Offload REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(saxpy saxpy.c)
target_link_libraries(saxpy PRIVATE Offload::offload Threads::Threads)

# It uses the header alone, and so need not link to the library.
add_library(example_backend MODULE backend.c)
target_include_directories(example_backend PRIVATE
  "$<TARGET_PROPERTY:Offload::offload,INTERFACE_INCLUDE_DIRECTORIES>")
target_link_libraries(example_backend PRIVATE ${CMAKE_DL_LIBS})

find_package(OpenCL 2.0 QUIET)
if(OpenCL_FOUND)
  add_library(example_opencl MODULE
    opencl/devices.c opencl/kernels.c opencl/memory.c opencl/streams.c)
  target_include_directories(example_opencl PRIVATE
    "$<TARGET_PROPERTY:Offload::offload,INTERFACE_INCLUDE_DIRECTORIES>")
  target_link_libraries(example_opencl PRIVATE OpenCL::OpenCL Threads::Threads)
  set_target_properties(example_opencl PROPERTIES C_VISIBILITY_PRESET hidden)
else()
  message(STATUS "No OpenCL 2.0: its example backend will not be built")
endif()

# The shared library, so that a process has one copy of it and one set of profilers.
add_library(example_plugin MODULE plugin.c)
target_link_libraries(example_plugin PRIVATE Offload::offload Threads::Threads)
# A small region makes a dozen brief calls, and this saves each a jump.
target_compile_options(example_plugin PRIVATE -fno-plt)
set_target_properties(example_plugin PROPERTIES OUTPUT_NAME omptarget.rtl.ppc64)

# One kernel for each kind of device, packed into saxpy.bin.
add_library(saxpy_host MODULE kernels/saxpy.c)
set(images saxpy_host kernels/saxpy.ptx)

find_program(AMD_CLANG NAMES amdclang clang-22 clang-21 clang-20 clang-19 HINTS /opt/rocm/bin)
set(AMD_ARCHS gfx90a gfx942 gfx1030 gfx1100 CACHE STRING "The AMD GPUs to build kernels for")
if(AMD_CLANG)
  # Version 4 is the one that every ROCm from 5.2 to 7 loads.
  set(compile "${AMD_CLANG}" -x hip -O2 --offload-device-only --no-gpu-bundle-output -nogpuinc
    -nogpulib -mcode-object-version=4 "${CMAKE_CURRENT_SOURCE_DIR}/kernels/saxpy.hip")
  foreach(arch IN LISTS AMD_ARCHS)
    set(image "${CMAKE_CURRENT_BINARY_DIR}/saxpy-${arch}.hsaco")
    # A clang may lack the AMD target, this processor, or its linker.
    execute_process(COMMAND ${compile} --offload-arch=${arch} -o "${image}"
      RESULT_VARIABLE failed ERROR_QUIET)
    if(NOT failed)
      add_custom_command(OUTPUT "${image}" COMMAND ${compile} --offload-arch=${arch} -o "${image}"
        DEPENDS kernels/saxpy.hip VERBATIM)
      list(APPEND images "${image}")
    endif()
  endforeach()
endif()
if(NOT images MATCHES hsaco)
  message(STATUS "No compiler for AMD GPUs: saxpy.bin will have no kernel for them")
endif()

offload_pack_images("${CMAKE_CURRENT_BINARY_DIR}/saxpy.bin" ${images})
add_custom_target(saxpy_binary ALL DEPENDS saxpy.bin)

add_executable(first first.c)
target_link_libraries(first PRIVATE Offload::offload)
offload_embed_images(first kernels ${images})

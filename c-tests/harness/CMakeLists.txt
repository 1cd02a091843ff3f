# The harness leaves it to each test to link one of the two libraries.
add_library(harness STATIC device.c handles.c listener.c settings.c spy.c task.c test.c tour.c)
set_target_properties(harness PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(harness PUBLIC _GNU_SOURCE
  PRIVATE EXAMPLE_BACKEND="$<TARGET_FILE:example_backend>")
add_dependencies(harness example_backend)
target_include_directories(harness PUBLIC . "${PROJECT_SOURCE_DIR}/include"
  "${CMAKE_CURRENT_BINARY_DIR}/harness.images")
target_link_libraries(harness PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

set(kernels "${PROJECT_SOURCE_DIR}/src/cli/check/kernels")
add_library(host_kernels MODULE "${kernels}.c")
set(images host_kernels "${kernels}.ptx")
if(OFFLOAD_CLANG)
  add_custom_command(OUTPUT kernels.hsaco DEPENDS "${kernels}.c"
    COMMAND "${OFFLOAD_CLANG}" -xhip -O2 --offload-device-only --no-gpu-bundle-output -nogpuinc
      -nogpulib -mcode-object-version=4 --offload-arch=gfx90a "${kernels}.c" -o kernels.hsaco
    VERBATIM)
  list(APPEND images "${CMAKE_CURRENT_BINARY_DIR}/kernels.hsaco")
endif()
offload_embed_images(harness kernels ${images})

# The OpenMP runtime and the OMPT tool are built here. The libomptarget plugin is installed as
# source, since it is compiled within the user's own build of LLVM.

find_package(Threads REQUIRED)

add_library(offload_ompt MODULE
  ompt/blocks.c ompt/call_site.c ompt/client.c ompt/devices.c ompt/kernel_names.c
  ompt/operations.c ompt/tool.c ompt/trace.c ompt/trace_times.c)
target_compile_definitions(offload_ompt PRIVATE _GNU_SOURCE)
target_link_libraries(offload_ompt PRIVATE Offload::offload Threads::Threads ${CMAKE_DL_LIBS})
# libomp closes its tool, while libomptarget and liboffload keep pointers to the callbacks.
target_link_options(offload_ompt PRIVATE LINKER:-z,nodelete)
set_target_properties(offload_ompt PROPERTIES
  C_STANDARD 11 C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
install(TARGETS offload_ompt DESTINATION "${CMAKE_INSTALL_LIBDIR}")

add_subdirectory(openmp)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Offload")
install(FILES ../cmake/OffloadLibomptarget.cmake DESTINATION "${package_dir}")
install(DIRECTORY libomptarget DESTINATION "${package_dir}")

add_subdirectory(nvtx)

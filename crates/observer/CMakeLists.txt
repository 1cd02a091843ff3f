# The OMPT tool, and the two small libraries with which `offload trace` gets it into a program.

add_compile_definitions(_GNU_SOURCE)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

set(archive "${CMAKE_CURRENT_BINARY_DIR}/liboffload_observer.a")
offload_cargo("${archive}" liboffload_observer.a
  --package offload-observer --lib --crate-type staticlib -- -C codegen-units=1 -C panic=abort)
offload_rust_module(offload_ompt "${archive}" ompt_start_tool offload_ompt_start offload_ompt_prepare)

# The tool keeps pointers into both.
add_link_options(LINKER:-z,nodelete)

add_library(offload_preload MODULE preload.c)
target_compile_options(offload_preload PRIVATE -O2 -foptimize-sibling-calls -fno-sanitize=all)
target_link_libraries(offload_preload PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(offload_preload PROPERTIES INSTALL_RPATH "$ORIGIN/../..")

# Only its name is wanted, so that no driver is needed to build the shim.
add_library(offload_empty_driver SHARED "${PROJECT_BINARY_DIR}/rust/nothing.c")
set_target_properties(offload_empty_driver PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/empty-driver")

add_library(offload_cuda_shim MODULE cuda_shim.c)
add_dependencies(offload_cuda_shim offload_empty_driver)
target_link_options(offload_cuda_shim PRIVATE LINKER:-soname,libcuda.so,--no-as-needed
  "$<TARGET_FILE:offload_empty_driver>")
target_link_libraries(offload_cuda_shim PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(offload_cuda_shim PROPERTIES OUTPUT_NAME cuda)

set_target_properties(offload_preload offload_cuda_shim PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/offload/trace")
install(TARGETS offload_preload offload_cuda_shim DESTINATION "${CMAKE_INSTALL_LIBDIR}/offload/trace")

# Our OpenMP runtime, in a folder of its own under each name that programs know libomptarget by.

set(folder offload/omptarget)
set(built "${PROJECT_BINARY_DIR}/lib/${folder}")
set(installed "${CMAKE_INSTALL_LIBDIR}/${folder}")
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set(nothing "${PROJECT_BINARY_DIR}/rust/nothing.c")

set(OFFLOAD_OPENMP_ARCHIVE "" CACHE FILEPATH "The runtime's static library, if it was built elsewhere")
set(archive "${OFFLOAD_OPENMP_ARCHIVE}")
if(NOT archive)
  set(archive "${CMAKE_CURRENT_BINARY_DIR}/liboffload_openmp.a")
  # A panic could only end the program, and code that need not unwind is quicker.
  offload_cargo("${archive}" liboffload_openmp.a
    --package offload-openmp --lib --crate-type staticlib -- -C codegen-units=1 -C panic=abort)
endif()
add_custom_target(offload_openmp_rust DEPENDS "${archive}")

add_library(omptarget SHARED entries.c)
add_library(Offload::omptarget ALIAS omptarget)
add_dependencies(omptarget offload_openmp_rust)
target_link_libraries(omptarget PRIVATE "${archive}" Offload::offload ${system_libraries})
# One object of the archive has all the exports. Like the core, the library must not be unmapped.
target_link_options(omptarget PRIVATE "-Wl,--version-script=${exports}"
  LINKER:--gc-sections,--strip-debug,--as-needed,-z,defs,-z,nodelete)
# So the -lomptarget that clang adds finds ours too.
target_link_directories(omptarget INTERFACE
  "$<BUILD_INTERFACE:${built}>" "$<INSTALL_INTERFACE:${installed}>")
set_target_properties(omptarget PROPERTIES
  OUTPUT_NAME offload_omp LIBRARY_OUTPUT_DIRECTORY "${built}" LINK_DEPENDS "${exports}"
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../..")
install(TARGETS omptarget EXPORT OffloadTargets DESTINATION "${installed}")

add_library(offload_allocators MODULE allocators.c)
target_compile_definitions(offload_allocators PRIVATE _GNU_SOURCE)
target_link_libraries(offload_allocators PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(offload_allocators PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${built}")
install(TARGETS offload_allocators DESTINATION "${installed}")

file(MAKE_DIRECTORY "${built}")
foreach(suffix .18.1 .19.1 .20.1 .21.1 .22.1 .23.1)
  set(name libomptarget.so${suffix})
  file(CREATE_LINK liboffload_omp.so "${built}/${name}" SYMBOLIC)
  install(FILES "${built}/${name}" DESTINATION "${installed}")

  # A program's RPATH beats the library path. `offload run` then preloads the runtime, and an empty
  # library with the soname that the program needs, which keeps LLVM's from being loaded too.
  set(placeholder offload_placeholder${suffix})
  add_library(${placeholder} MODULE "${nothing}")
  target_link_options(${placeholder} PRIVATE LINKER:-soname,${name} "-Wl,--version-script=${exports}")
  set_target_properties(${placeholder} PROPERTIES
    PREFIX "" OUTPUT_NAME placeholder-${name} SUFFIX "" LIBRARY_OUTPUT_DIRECTORY "${built}")
  install(TARGETS ${placeholder} DESTINATION "${installed}")
endforeach()

# Builds the two libraries and the command from the Rust crate.

find_program(OFFLOAD_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT OFFLOAD_CARGO)
  message(FATAL_ERROR "offload is built with cargo, from Rust 1.88 or later, and none was found")
endif()
set(OFFLOAD_CARGO_FLAGS "" CACHE STRING "More arguments for cargo, as a list, such as --offline")
set(OFFLOAD_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
set(OFFLOAD_RUST_ARCHIVE "" CACHE FILEPATH "The crate's static library, if it was built elsewhere")

set(backends "")
if(OFFLOAD_CUDA)
  string(APPEND backends ",cuda,cuda-12000")
endif()
if(OFFLOAD_HIP)
  string(APPEND backends ",hip")
endif()

file(GLOB_RECURSE rust_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/*")
list(APPEND rust_sources Cargo.toml Cargo.lock build.rs)

# Runs cargo, and copies the one file that it makes to `output`.
function(offload_cargo output made)
  add_custom_command(OUTPUT "${output}"
    COMMAND "${OFFLOAD_CARGO}" rustc --release --locked --no-default-features
      --target-dir "${OFFLOAD_CARGO_TARGET_DIR}" ${OFFLOAD_CARGO_FLAGS} ${ARGN}
    COMMAND "${CMAKE_COMMAND}" -E copy "${OFFLOAD_CARGO_TARGET_DIR}/release/${made}" "${output}"
    DEPENDS ${rust_sources}
    # From here cargo reads .cargo/config.toml, which lets hip-sys build with no ROCm.
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMENT "Building ${made} with cargo"
    USES_TERMINAL VERBATIM)
endfunction()

set(rust_archive "${OFFLOAD_RUST_ARCHIVE}")
if(NOT rust_archive)
  set(rust_archive "${PROJECT_BINARY_DIR}/rust/liboffload_rust.a")
  offload_cargo("${rust_archive}" liboffload.a
    --lib --crate-type staticlib --features "capi${backends}" -- -C codegen-units=1 --cfg c_library)
endif()
add_custom_target(offload_rust DEPENDS "${rust_archive}")

set(command "${PROJECT_BINARY_DIR}/bin/offload")
# rustc links the command itself, so it must be told of a sysroot.
set(command_linking "")
if(CMAKE_SYSROOT)
  separate_arguments(command_linking UNIX_COMMAND "${CMAKE_EXE_LINKER_FLAGS}")
  list(APPEND command_linking "--sysroot=${CMAKE_SYSROOT}")
  list(TRANSFORM command_linking PREPEND -Clink-arg=)
  list(APPEND command_linking "-Clinker=${CMAKE_C_COMPILER}")
endif()
offload_cargo("${command}" offload --bin offload --features "cli${backends}"
  -- -C codegen-units=1 ${command_linking})
add_custom_target(offload_command_build ALL DEPENDS "${command}")
add_executable(Offload::command IMPORTED GLOBAL)
set_target_properties(Offload::command PROPERTIES IMPORTED_LOCATION "${command}")
add_dependencies(Offload::command offload_command_build)

set(exports_map "${PROJECT_SOURCE_DIR}/cmake/exports.map")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${exports_map}")
file(READ "${exports_map}" exports)
string(REGEX MATCHALL "    [a-z]+_[a-z_]+" exports "${exports}")
list(TRANSFORM exports STRIP)
list(TRANSFORM exports PREPEND "--undefined=" OUTPUT_VARIABLE pull_exports)
list(TRANSFORM exports PREPEND "--keep-global-symbol=" OUTPUT_VARIABLE keep_exports)

set(system_libraries gcc_s util rt pthread m dl)

# Rust's own archive collides with any other that has Rust's standard library. So it is merged
# into one object, of which only the API stays global. The merge needs the group flag, or links
# beside other Rust code fail; without the strip, unused weak imports come out strong.
find_program(OFFLOAD_GNU_LD NAMES ld.bfd ld REQUIRED)
set(sealed "${PROJECT_BINARY_DIR}/rust/offload.o")
add_custom_command(OUTPUT "${sealed}"
  COMMAND "${OFFLOAD_GNU_LD}" -r --gc-sections --force-group-allocation ${pull_exports}
    "${rust_archive}" -o "${sealed}"
  COMMAND "${CMAKE_OBJCOPY}" ${keep_exports} --strip-unneeded -R .llvmbc -R .llvmcmd "${sealed}"
  DEPENDS "${rust_archive}" "${exports_map}"
  COMMENT "Sealing the static library"
  VERBATIM)
add_library(offload_static STATIC "${sealed}")
target_link_libraries(offload_static INTERFACE ${system_libraries})
# Its thread-exit and fork handlers must not be unmapped with a plugin that embeds it. That plugin
# must not export the API either, or its calls could land in another copy of another release.
set(static_link_options -z,nodelete,--exclude-libs,liboffload.a)
target_link_options(offload_static INTERFACE LINKER:${static_link_options})

# rustc cannot put a version on symbols, so we link the shared library ourselves.
file(CONFIGURE OUTPUT rust/nothing.c CONTENT "typedef int a_target_needs_a_source;\n")
add_library(offload SHARED "${PROJECT_BINARY_DIR}/rust/nothing.c")
target_link_libraries(offload PRIVATE "${rust_archive}" ${system_libraries})
list(TRANSFORM pull_exports PREPEND "LINKER:")
target_link_options(offload PRIVATE ${pull_exports} "-Wl,--version-script=${exports_map}"
  LINKER:--no-undefined-version,--gc-sections,--strip-debug,--as-needed,-z,defs,-z,nodelete)
set_target_properties(offload PROPERTIES
  VERSION 1.${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} SOVERSION 1
  LINK_DEPENDS "${exports_map}")

foreach(library offload offload_static)
  add_library(Offload::${library} ALIAS ${library})
  add_dependencies(${library} offload_rust)
  target_include_directories(${library} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  set_target_properties(${library} PROPERTIES OUTPUT_NAME offload LINKER_LANGUAGE C
    ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
endforeach()

# offload_rust_module(<target> <archive> <export>...) links a crate over the shared library, into a
# module that is installed beside it and is never unmapped.
function(offload_rust_module target archive)
  add_library(${target} MODULE "${PROJECT_BINARY_DIR}/rust/nothing.c" "${archive}")
  target_link_libraries(${target} PRIVATE "${archive}" Offload::offload ${system_libraries})
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
  file(CONFIGURE OUTPUT "${script}" CONTENT "{ global: ${ARGN}; local: *; };\n")
  list(TRANSFORM ARGN PREPEND "LINKER:--undefined=" OUTPUT_VARIABLE pull_exports)
  target_link_options(${target} PRIVATE ${pull_exports} "-Wl,--version-script=${script}"
    LINKER:-soname,lib${target}.so LINKER:--gc-sections,--strip-debug,--as-needed,-z,defs,-z,nodelete)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${target} DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endfunction()

# The libraries that stand on the C API. Each is a crate, linked over the shared library.

find_package(Threads REQUIRED)

# With the files of the core that crates/support compiles.
file(GLOB_RECURSE rust_sources CONFIGURE_DEPENDS *.rs Cargo.toml ../src/process/* ../src/settings/* ../src/sync/*)
list(APPEND rust_sources "${PROJECT_SOURCE_DIR}/Cargo.lock")

add_subdirectory(nvtx)
add_subdirectory(observer)
add_subdirectory(openmp)
add_subdirectory(sanitizer)
add_subdirectory(fortran)

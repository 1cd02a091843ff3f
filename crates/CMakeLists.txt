# The libraries that stand on the C API. Each is a crate, linked over the shared library.

find_package(Threads REQUIRED)

add_subdirectory(nvtx)
add_subdirectory(observer)
add_subdirectory(openmp)

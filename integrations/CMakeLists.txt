# The OpenMP runtime and the OMPT tool are built here. The libomptarget plugin is installed as
# source, since it is compiled within the user's own build of LLVM.

find_package(Threads REQUIRED)

add_subdirectory(ompt)
add_subdirectory(openmp)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Offload")
install(FILES ../cmake/OffloadLibomptarget.cmake DESTINATION "${package_dir}")
install(DIRECTORY libomptarget DESTINATION "${package_dir}")

add_subdirectory(nvtx)

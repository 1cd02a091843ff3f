# These are installed as source, since they are compiled within the user's own build of LLVM.

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Offload")
install(FILES ../cmake/OffloadLibomptarget.cmake ../cmake/OffloadPlugin.cmake
  DESTINATION "${package_dir}")
install(DIRECTORY libomptarget DESTINATION "${package_dir}")

# What CPack needs for the tarball and the .deb.

set(CPACK_PACKAGE_NAME offload)
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_CONTACT "The offload developers <offload@example.org>"
  CACHE STRING "The package's maintainer, as NAME <ADDRESS>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "library and tools for accelerator offloading runtimes")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION [[
A C library with pools, profiler hooks, a parser of device binaries, and
backends for the host, CUDA and HIP. The offload command runs and traces
OpenMP offload programs, and inspects device binaries.]])
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS "${PROJECT_BINARY_DIR}/lib" "${PROJECT_BINARY_DIR}/empty-driver")

# CPack's own shlibs would also claim the private libraries, which have the sonames of libomptarget
# and the CUDA driver, and would pin dependants to this release.
set(debian "${PROJECT_BINARY_DIR}/package/debian")
file(CONFIGURE OUTPUT "${debian}/shlibs" CONTENT "liboffload 1 offload (>= ${PROJECT_VERSION})\n")
file(CONFIGURE OUTPUT "${debian}/triggers" CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${debian}/shlibs" "${debian}/triggers")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_OFFLOAD_STRIP "${CMAKE_STRIP}")
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/DebianPolicy.cmake")
include(CPack)

# What flang's code for the host's devices calls, and only the GPUs' device runtime has. Each image
# needs its own hidden copy, or libomp's omp_is_initial_device would answer for it.

add_library(offload_fortran STATIC launch.c loops.c parallel.c)
set_target_properties(offload_fortran PROPERTIES
  C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON
  ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/offload/omptarget")
add_dependencies(omptarget offload_fortran)

# Compilers pass -lomptarget to the links of both the program and its image. This linker script
# answers it. The dynamic loader could not read a script, so its name must not end in .so.
# libomp comes before the archive, so that the program itself takes nothing from the archive.
set(script "${PROJECT_BINARY_DIR}/lib/offload/omptarget/libomptarget.a")
file(CONFIGURE OUTPUT "${script}" CONTENT "INPUT(liboffload_omp.so AS_NEEDED(-lomp) liboffload_fortran.a)\n")
# The linker would prefer the link that an installation of 0.2.0 has left.
file(REMOVE "${PROJECT_BINARY_DIR}/lib/offload/omptarget/libomptarget.so")
install(CODE "file(REMOVE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_LIBDIR}/offload/omptarget/libomptarget.so\")")
install(FILES "${script}" $<TARGET_FILE:offload_fortran>
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/offload/omptarget")

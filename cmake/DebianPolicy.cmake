# CPack runs this on the staged files. It makes those of a .deb follow Debian's policy.

if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()

set(prefix "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}")
set(documents "${prefix}/share/doc/offload")

file(GLOB_RECURSE binaries "${prefix}/*.so" "${prefix}/*.so.*" "${prefix}/*/sanitizer-worker")
execute_process(COMMAND "${CPACK_OFFLOAD_STRIP}" --strip-unneeded --remove-section=.comment
  "${prefix}/bin/offload" ${binaries} COMMAND_ERROR_IS_FATAL ANY)

# Debian's tools take each plain file named *.a for an archive, and this one is a linker script.
file(GLOB_RECURSE script "${prefix}/*/libomptarget.a")
file(RENAME "${script}" "${script}.ld")
file(CREATE_LINK libomptarget.a.ld "${script}" SYMBOLIC)

# Debian has the Apache licence in one place, and wants it named instead of copied.
file(READ "${documents}/LICENSE" licence)
string(FIND "${licence}" "LLVM Exceptions to the Apache" start)
string(SUBSTRING "${licence}" ${start} -1 exceptions)
string(TIMESTAMP year %Y UTC)
file(WRITE "${documents}/copyright" "Copyright ${year} The offload developers

offload is under the Apache License, Version 2.0, with LLVM Exceptions. That
licence is in /usr/share/common-licenses/Apache-2.0. The notices of the
software that is linked in are in NOTICES.txt, beside this file.

${exceptions}")

string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE "${documents}/changelog" "offload (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * The changes of each release are in CHANGELOG.md.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")
file(GLOB pages "${prefix}/share/man/man1/*")
execute_process(COMMAND gzip -9n "${documents}/changelog" ${pages} COMMAND_ERROR_IS_FATAL ANY)

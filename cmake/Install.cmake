# What is installed and packaged. No installed file holds the prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Offload")

install(TARGETS offload offload_static EXPORT OffloadTargets)
install(PROGRAMS "${command}" TYPE BIN)
install(DIRECTORY include/ TYPE INCLUDE)

# In the checkout's layout, so that the manual's links hold.
set(documents "${CMAKE_INSTALL_DATAROOTDIR}/doc/offload")
install(FILES CHANGELOG.md LICENSE NOTICES.txt README.md DESTINATION "${documents}")
install(DIRECTORY docs DESTINATION "${documents}")
get_filename_component(rust_commands "${OFFLOAD_CARGO}" DIRECTORY)
execute_process(COMMAND "${rust_commands}/rustc" --print sysroot WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  OUTPUT_VARIABLE rust_root OUTPUT_STRIP_TRAILING_WHITESPACE)
# A distribution's Rust may keep its standard library's notices elsewhere.
install(FILES "${rust_root}/share/doc/rust/COPYRIGHT-library.html" DESTINATION "${documents}" OPTIONAL)

install(EXPORT OffloadTargets NAMESPACE Offload:: DESTINATION "${package_dir}")
configure_package_config_file(cmake/OffloadConfig.cmake.in package/OffloadConfig.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_BINDIR)
# No release breaks a program that was written for an earlier one.
write_basic_package_version_file(package/OffloadConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  "${PROJECT_BINARY_DIR}/package/OffloadConfig.cmake"
  "${PROJECT_BINARY_DIR}/package/OffloadConfigVersion.cmake"
  cmake/OffloadImages.cmake
  DESTINATION "${package_dir}")

file(RELATIVE_PATH pkgconfig_to_include
  "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(TRANSFORM system_libraries PREPEND "-l" OUTPUT_VARIABLE private_libraries)
list(JOIN private_libraries " " private_libraries)
configure_file(cmake/offload.pc.in package/offload.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/package/offload.pc"
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# The command writes its own manual pages and completions.
set(share "${PROJECT_BINARY_DIR}/share")
set(bash "${share}/bash-completion/completions")
set(zsh "${share}/zsh/site-functions")
set(fish "${share}/fish/vendor_completions.d")
add_custom_command(OUTPUT "${share}/man/man1/offload.1"
  COMMAND "${CMAKE_COMMAND}" -E make_directory "${share}/man/man1" "${bash}" "${zsh}" "${fish}"
  COMMAND Offload::command completions bash > "${bash}/offload"
  COMMAND Offload::command completions zsh > "${zsh}/_offload"
  COMMAND Offload::command completions fish > "${fish}/offload.fish"
  COMMAND Offload::command man -o "${share}/man/man1"
  DEPENDS "${command}" offload_command_build
  VERBATIM)
add_custom_target(offload_manual ALL DEPENDS "${share}/man/man1/offload.1")
install(DIRECTORY "${share}/" TYPE DATA)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  include(cmake/Packages.cmake)
endif()

# Builds libomptarget with plugins over liboffload, and with no edit to LLVM's files. Add
#
#   -DCMAKE_PROJECT_INCLUDE=<prefix>/lib/cmake/Offload/OffloadLibomptarget.cmake
#
# to the line that configures LLVM's offload/ or runtimes/ folder.

# This is read after every project() of the build.
include_guard(GLOBAL)

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "OffloadLibomptarget.cmake needs CMake 3.20 or later")
endif()

option(OFFLOAD_REPLACE_CUDA "Replace libomptarget's CUDA plugin as well as its host plugin" OFF)

# The version of the source, which need not be that of the LLVM that it is built against.
function(_offload_source_version result)
  set(file "${CMAKE_SOURCE_DIR}/../cmake/Modules/LLVMVersion.cmake")
  if(EXISTS "${file}")
    file(STRINGS "${file}" line REGEX "set\\(LLVM_VERSION_MAJOR [0-9]+\\)")
    string(REGEX MATCH "[0-9]+" version "${line}")
  endif()
  set(${result} "${version}" PARENT_SCOPE)
endfunction()

# Gives the file with the plugin classes for a version of LLVM.
function(_offload_classes_for version result)
  set(folder "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/libomptarget")
  file(GLOB known RELATIVE "${folder}" "${folder}/llvm*.cpp")
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  if(NOT known)
    message(FATAL_ERROR "Use the OffloadLibomptarget.cmake that `cmake --install` has installed")
  elseif(NOT version IN_LIST known)
    message(FATAL_ERROR
      "liboffload's plugin is for libomptarget ${known}, but this is LLVM ${version}. "
      "liboffload_ompt.so works beside later versions, with no rebuild.")
  endif()
  set(${result} "${folder}/llvm${version}.cpp" PARENT_SCOPE)
endfunction()

function(_offload_add_plugins)
  if(NOT TARGET omptarget)
    message(FATAL_ERROR
      "OffloadLibomptarget.cmake found no libomptarget in this build. Give it to the build of "
      "LLVM's offload/ or runtimes/ folder; from llvm/, pass it in RUNTIMES_CMAKE_ARGS.")
  endif()
  get_target_property(folder omptarget SOURCE_DIR)
  get_directory_property(version DIRECTORY "${folder}" DEFINITION LLVM_VERSION_MAJOR)
  _offload_classes_for("${version}" classes)

  set(plugins host)
  if(OFFLOAD_REPLACE_CUDA)
    list(APPEND plugins cuda)
  endif()
  foreach(plugin IN LISTS plugins)
    if(NOT TARGET omptarget.rtl.${plugin})
      message(FATAL_ERROR "liboffload takes the place of the ${plugin} plugin, so "
        "LIBOMPTARGET_PLUGINS_TO_BUILD must list ${plugin}")
    endif()
    target_link_options(omptarget PRIVATE "LINKER:--wrap=createPlugin_${plugin}")
  endforeach()

  # The shared library, so that a process has one copy and one set of profilers.
  set(here "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  find_package(Offload REQUIRED CONFIG PATHS "${here}" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  get_target_property(library Offload::offload LOCATION)
  get_target_property(headers Offload::offload INTERFACE_INCLUDE_DIRECTORIES)
  get_filename_component(libraries "${library}" DIRECTORY)
  set_property(TARGET omptarget APPEND PROPERTY LINK_LIBRARIES "${library}")
  set_property(TARGET omptarget APPEND PROPERTY BUILD_RPATH "${libraries}")
  set_property(TARGET omptarget APPEND PROPERTY INSTALL_RPATH "${libraries}")

  set(sources device.cpp ptxas.cpp)
  list(TRANSFORM sources PREPEND "${here}/libomptarget/")
  target_sources(omptarget PRIVATE ${sources} "${classes}")
  set_source_files_properties(${sources} "${classes}" TARGET_DIRECTORY omptarget
    PROPERTIES INCLUDE_DIRECTORIES "${headers}")
  message(STATUS "liboffload replaces these plugins of libomptarget: ${plugins}")
endfunction()

# Before LLVM's own checks, whose complaints about a mismatch would say less.
_offload_source_version(_offload_version)
if(_offload_version)
  _offload_classes_for("${_offload_version}" _offload_classes)
endif()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _offload_add_plugins)

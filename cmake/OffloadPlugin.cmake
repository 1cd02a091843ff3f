# Lets a plugin of libomptarget use <offload_llvm.hpp>. At the end of the plugin's CMakeLists.txt:
#
#   include(<prefix>/lib/cmake/Offload/OffloadPlugin.cmake)

function(_offload_link_plugin)
  find_package(Offload REQUIRED CONFIG PATHS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}"
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  # The shared library, so that a process has one copy and one set of profilers.
  get_target_property(library Offload::offload LOCATION)
  get_target_property(headers Offload::offload INTERFACE_INCLUDE_DIRECTORIES)
  get_filename_component(folder "${library}" DIRECTORY)

  get_directory_property(targets BUILDSYSTEM_TARGETS)
  set(is_linked FALSE)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "^(STATIC|SHARED|MODULE|OBJECT)_LIBRARY$")
      target_include_directories(${target} PRIVATE ${headers})
      target_link_libraries(${target} PRIVATE "${library}")
      _offload_add_run_path(${target} "${folder}")
      set(is_linked TRUE)
    endif()
  endforeach()
  if(NOT is_linked)
    message(FATAL_ERROR "Include OffloadPlugin.cmake after the plugin's library is added, in its folder")
  endif()
  # A static plugin ends up in libomptarget, whose target is made later.
  cmake_language(EVAL CODE
    "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]] CALL _offload_add_run_path omptarget [[${folder}]])")
endfunction()

function(_offload_add_run_path target folder)
  if(TARGET ${target})
    set_property(TARGET ${target} APPEND PROPERTY BUILD_RPATH "${folder}")
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "${folder}")
  endif()
endfunction()

_offload_link_plugin()

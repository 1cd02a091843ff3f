# Packs device images into one LLVM offload binary. An image is a file, or a library target.

# offload_pack_images(<file> <image>...) writes the binary to <file>, for targets that depend on it.
function(offload_pack_images output)
  set(arguments "")
  set(inputs "")
  foreach(image IN LISTS ARGN)
    if(TARGET "${image}")
      list(APPEND arguments --image "$<TARGET_FILE:${image}>")
    else()
      get_filename_component(image "${image}" ABSOLUTE)
      list(APPEND arguments --image "${image}")
    endif()
    list(APPEND inputs "${image}")
  endforeach()
  add_custom_command(OUTPUT "${output}"
    COMMAND Offload::command pack -o "${output}" ${arguments}
    DEPENDS ${inputs} Offload::command
    VERBATIM)
endfunction()

# offload_embed_images(<target> <name> <image>...) puts the binary into <target>, whose sources
# include "<name>.h" to get `const unsigned char <name>[]` and `const size_t <name>_size`.
function(offload_embed_images target name)
  if(NOT name MATCHES "^[A-Za-z_][A-Za-z0-9_]*$" OR ARGC LESS 3)
    message(FATAL_ERROR "offload_embed_images takes a target, a C identifier, and images")
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.images")
  set(binary "${folder}/${name}.bin")
  offload_pack_images("${binary}" ${ARGN})

  file(CONFIGURE OUTPUT "${folder}/${name}.h" @ONLY CONTENT [[
#pragma once
#include <stddef.h>
#ifdef __cplusplus
extern "C" {
#endif
extern const unsigned char @name@[];
extern const size_t @name@_size;
#ifdef __cplusplus
}
#endif
]])
  set(source "${folder}/${name}.c")
  if(NOT CMAKE_C_COMPILER_LOADED)
    set(source "${folder}/${name}.cpp")
  endif()
  file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT [[
__asm__(".pushsection .offload.images, \"a\"\n"
        ".globl @name@, @name@_size\n"
        ".hidden @name@, @name@_size\n"
        ".balign 16\n"
        "@name@: .incbin \"@binary@\"\n"
        "1: .popsection\n"
        ".pushsection .rodata\n"
        ".balign 8\n"
        "@name@_size: .quad 1b - @name@\n"
        ".popsection");
]])
  set_source_files_properties("${source}" TARGET_DIRECTORY ${target}
    PROPERTIES OBJECT_DEPENDS "${binary}" COMPILE_OPTIONS -fno-lto)
  target_sources(${target} PRIVATE "${source}" "${binary}")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()

# Somebody else's project. It finds an installed offload, or with OFFLOAD_GIT fetches and builds it.
cmake_minimum_required(VERSION 3.20)
project(Consumer LANGUAGES C)

if(OFFLOAD_GIT)
  include(FetchContent)
  FetchContent_Declare(Offload GIT_REPOSITORY "${OFFLOAD_GIT}" GIT_TAG main)
  FetchContent_MakeAvailable(Offload)
else()
  find_package(Offload 0.1 REQUIRED)
endif()
find_package(Threads REQUIRED)

foreach(library offload offload_static)
  add_executable(saxpy_${library} saxpy.c)
  target_link_libraries(saxpy_${library} PRIVATE Offload::${library} Threads::Threads)
endforeach()

add_library(saxpy_host MODULE kernels/saxpy.c)
offload_pack_images("${PROJECT_BINARY_DIR}/saxpy.bin" saxpy_host kernels/saxpy.ptx)
add_custom_target(saxpy_binary ALL DEPENDS saxpy.bin)

add_executable(first first.c)
target_link_libraries(first PRIVATE Offload::offload)
offload_embed_images(first kernels saxpy_host kernels/saxpy.ptx)

/* LLVM's allocators reach our runtime, though a module with no device code has started libomp
 * before the runtime was loaded. This file is both modules, and the program. */

// ON: ours 22
// RUN: cached plain.so clang-22 -fopenmp -shared -fPIC -DMODULE -isystem "$(openmp_headers 22)" -L"$libraries" "$0"
// RUN: as=offloading.so build_library libomp_first.c -DMODULE -DOFFLOADS
// RUN: build_plain
// RUN: run_profiled ./libomp_first
// RUN: expect 4 '^profiler alloc size=1000 '
// RUN: expect 3 '^profiler free size=1000 '
// RUN: expect 0 'not available|^offload: '

#include "../check.h"

#ifdef MODULE
#include <omp.h>

/* Frees the block that the other module has left, and leaves one itself. */
void *work(void *left) {
#ifdef OFFLOADS
#pragma omp target
  ;
#endif
  omp_free(left, llvm_omp_target_host_mem_alloc);
  omp_free(omp_alloc(1000, llvm_omp_target_shared_mem_alloc), llvm_omp_target_shared_mem_alloc);
  return omp_alloc(1000, llvm_omp_target_host_mem_alloc);
}
#else
#include <dlfcn.h>

static void *call(const char *module, void *left) {
  void *library = dlopen(module, RTLD_NOW), *(*work)(void *);
  CHECK(library);
  *(void **)&work = dlsym(library, "work");
  void *block = work(left);
  CHECK(block);
  return block;
}

int main(void) {
  call("./plain.so", call("./offloading.so", call("./plain.so", NULL)));
  return 0;
}
#endif

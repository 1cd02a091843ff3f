/* A library's constructor runs a region while another thread loads an image on the same device. The
 * first holds the loader's lock, and the second needs that lock. */

// ON: ours 22
// RUN: build_library constructor.c -DLIBRARY
// RUN: build -rdynamic -Wl,-z,now -I"$prefix/include" -L"$prefix/lib" -loffload -Wl,-rpath,"$prefix/lib"
// RUN: run ./constructor
// RUN: expect 0 .

#include "../check.h"

#include <sched.h>

extern _Atomic int is_in_constructor;

static void run_region(int device) {
  int value = 1;
#pragma omp target device(device) map(value)
  value++;
  CHECK(value == 2);
}

#ifdef LIBRARY
__attribute__((constructor)) static void construct(void) {
  is_in_constructor = 1;
  run_region(0);
}
#else
#include <offload.h>

#include <dlfcn.h>
#include <pthread.h>

_Atomic int is_in_constructor;
static pthread_t opener;

static void *open_library(void *path) { return dlopen(path, RTLD_NOW); }

/* The main thread is about to load the program's image. */
static void on_load(void *user, const offload_record_t *record, void **data) {
  (void)user, (void)record, (void)data;
  if (!is_in_constructor)
    CHECK(!pthread_create(&opener, NULL, open_library, "./constructor.so"));
  while (!is_in_constructor)
    sched_yield();
}

int main(void) {
  const offload_profiler_config_t profiler = {
      .struct_size = sizeof profiler, .kinds = OFFLOAD_KIND_LOAD, .on_begin = on_load};
  void *library;
  run_region(1);
  CHECK(!profiler_attach(&profiler, NULL));
  run_region(0);
  CHECK(!pthread_join(opener, &library) && library);
  return 0;
}
#endif

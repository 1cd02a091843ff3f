/* Opens a library from each release of clang, keeps them all, and calls them in turns. All of them
 * share one mapping. Usage: mixed LIBRARY... */

// ON: ours 19 22
// RUN: build
// RUN: for version in 18 19 20 21 22 23; do
// RUN:   as=$version.so compiler=$version build_library "$0" -DLIBRARY
// RUN:   LD_LIBRARY_PATH+=:$(openmp_libraries $version)
// RUN: done
// RUN: run_profiled ./mixed ./{18,19,20,21,22,23}.so
// RUN: expect 7 '^profiler load '
// RUN: expect 13 '^profiler kernel .* status=0 '
// RUN: expect 1 '^profiler to-device size=16 '

#include "../check.h"

#include <dlfcn.h>

enum { COUNT = 4, MOST_LIBRARIES = 8 };

#ifdef LIBRARY

/* A wrong calling convention would shift the arguments. */
void add(int *values, int amount) {
#pragma omp target map(alloc : values[0 : COUNT])
  values[1] += amount;
}

#else

int main(int count, char **arguments) {
  void (*adders[MOST_LIBRARIES])(int *, int);
  int values[COUNT] = {0}, expected = 0;
  CHECK(count <= MOST_LIBRARIES);
#pragma omp target enter data map(to : values)
  for (int i = 1; i < count; i++) {
    void *library = dlopen(arguments[i], RTLD_NOW);
    CHECK(library || !puts(dlerror()));
    adders[i] = (void (*)(int *, int))dlsym(library, "add");
    adders[i](values, i);
    expected += i;
  }
  for (int i = 1; i < count; i++) {
    adders[i](values, 100 * i);
    expected += 100 * i;
  }
  CHECK(values[1] == 0);
#pragma omp target map(always, from : values)
  values[0] = 1;
  CHECK(values[0] == 1 && values[1] == expected);
  return 0;
}

#endif

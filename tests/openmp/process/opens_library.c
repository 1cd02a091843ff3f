/* Opens the library that it is given, and with a second argument closes it again. Kernels of its
 * own come before and after. 4 kernels. */

// ON: ours all, plugin 15 16 19
// RUN: build
// RUN: build_library library.c
// RUN: run_profiled ./opens_library ./library.so
// RUN: expect 4 '^profiler kernel '
// RUN: expect 2 '^profiler load '

// With any plugin, libomptarget 15 crashes at exit after a dlclose.
// ON: ours all, plugin 16 19
// RUN: build
// RUN: build_library library.c
// RUN: run_profiled ./opens_library ./library.so close
// RUN: expect 4 '^profiler kernel '

// ON: plugin 16
// RUN: build
// RUN: build_library library.c
// RUN: run_profiled ./opens_library ./library.so close
// RUN: lines '^closed|^profiler (kernel|unload)' | sed 's/^profiler //; s/ .*//' >events
// RUN: same "kernel kernel kernel unload closed kernel" "$(xargs <events)"

// ON: ours 22
// RUN: build
// RUN: compiler=19 build_library library.c
// RUN: run ./opens_library ./library.so close

// ON: stock 19 22
// RUN: build
// RUN: build_library library.c
// RUN: run_profiled OMP_TOOL_LIBRARIES="$observer" ./opens_library ./library.so
// RUN: expect 2 '^profiler kernel .*_count_call_l[0-9]+$'
// RUN: expect 2 '^profiler kernel .*_doubled_l[0-9]+$'

#include "../check.h"

#include <dlfcn.h>

static int doubled(int value) {
#pragma omp target map(value)
  value *= 2;
  return value;
}

int main(int count, char **arguments) {
  CHECK(count > 1 && doubled(1) == 2);
  void *library = dlopen(arguments[1], RTLD_NOW);
  CHECK(library);
  int (*count_call)(void) = (int (*)(void))dlsym(library, "count_call");
  CHECK(count_call() == 1);
  CHECK(count_call() == 2);
  if (count > 2) {
    CHECK(dlclose(library) == 0);
    puts("closed");
  }
  CHECK(doubled(2) == 4);
  return 0;
}

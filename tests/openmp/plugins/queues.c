/* One region, of the sort that the argument names: `small`, `long` or `nowait`. */

// A small region takes a stream only if a profiler wants its kernel timed.
// ON: plugin 15 16 19
// RUN: build
// RUN: build_tool pool_profiler.c
// RUN: run OFFLOAD_PROFILER=./pool_profiler.so ./queues small
// RUN: expect 0 '^a stream is out$'
// RUN: run OFFLOAD_PROFILER=./pool_profiler.so ALSO_KERNELS=1 ./queues small
// RUN: expect 1 '^a stream is out$'

// libomptarget 15 does not tell a plugin of `nowait`.
// ON: plugin 15 16
// RUN: build
// RUN: build_tool pool_profiler.c
// RUN: run OFFLOAD_PROFILER=./pool_profiler.so ./queues long
// RUN: expect 1 '^a stream is out$'
// RUN: run OFFLOAD_PROFILER=./pool_profiler.so ./queues nowait
// RUN: expect $((compiler > 15)) '^a stream is out$'

#include "../check.h"

#include <string.h>

enum { SMALL = 1000, LONG = 2 << 20 };
static int first[LONG], second[SMALL];

int main(int count, char **arguments) {
  CHECK(count == 2);
  const int length = strcmp(arguments[1], "long") == 0 ? LONG : SMALL;
  first[length - 1] = 1;
  second[0] = 2;
  if (strcmp(arguments[1], "nowait") == 0) {
#pragma omp target nowait map(first[0 : length], second)
    first[length - 1] += second[0]++;
#pragma omp taskwait
  } else {
#pragma omp target map(first[0 : length], second)
    first[length - 1] += second[0]++;
  }
  CHECK(first[length - 1] == 3 && second[0] == 3);
  return 0;
}

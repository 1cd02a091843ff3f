/* Ends from within a kernel, so that whatever waits for the device at exit would hang. */

// ON: ours all, plugin 15 16 19
// RUN: build
// RUN: run_profiled ./exits
// RUN: expect 1 '^profiler load '
// RUN: expect 1 '^leaving$'
// RUN: run_unwatched ./exits
// RUN: expect 1 '^leaving$'

#include <stdio.h>
#include <stdlib.h>

int main(void) {
#pragma omp target
  {
    puts("leaving");
    exit(0);
  }
  return 1;
}

/* Runs target regions that each map one array, and prints the thread's time in nanoseconds. */

#include "thread_time.h"

#include <stdio.h>

#ifndef REGIONS
#define REGIONS 1000
#endif

enum { COUNT = 16 };

static void run_regions(int count) {
  static int data[COUNT];
  for (int i = 0; i < count; i++) {
#pragma omp target map(data)
    data[0]++;
  }
}

int main(void) {
  run_regions(1);
  const double start = thread_time();
  run_regions(REGIONS);
  printf("%.0f\n", thread_time() - start);
  return 0;
}

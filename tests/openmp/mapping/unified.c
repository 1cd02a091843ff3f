/* Under unified memory a region works on the host's own data, unless that is mapped `close`. */

// ON: ours all
// RUN: build
// RUN: run ./unified
// RUN: expect 0 .

// Only a GPU that reaches pageable memory is a device.
// ON: ours 22 cuda hip
// RUN: build
// RUN: run SIM_PAGEABLE=2 LIBOMPTARGET_INFO=16 ./unified
// RUN: expect 1 'device 0.*launching'
// RUN: run_to_failure ./unified
// RUN: expect 1 "requires unified_shared_memory, and Simulated .* cannot reach the host's pageable memory"

#include "../check.h"

#pragma omp requires unified_shared_memory

int global = 1;
#pragma omp declare target(global)

int main(void) {
  int shared = 0, near = 0;
#pragma omp target data map(to : shared) map(close, to : near)
#pragma omp target map(alloc : shared, near)
  shared = near = ++global;
  CHECK(shared == 2 && global == 2 && near == 0);
  return 0;
}

/* Globals that live on the device, or are linked there on demand. 3 kernels. */

// ON: ours all, plugin 15 16 19
// RUN: build
// RUN: run_kernels 3 ./globals

#include "../check.h"

int table[3] = {1, 2, 3};
#pragma omp declare target(table)

int linked[3] = {10, 20, 30};
#pragma omp declare target link(linked)

int main(void) {
  int sum = 0;
  table[0] = 100;
#pragma omp target map(from : sum)
  sum = table[0] + table[1] + table[2];
  CHECK(sum == 6);

#pragma omp target update to(table)
#pragma omp target
  table[2] += table[0];
  CHECK(table[2] == 3);
#pragma omp target update from(table)
  CHECK(table[2] == 103);

#pragma omp target map(tofrom : linked)
  linked[1] += table[2];
  CHECK(linked[1] == 123);
  return 0;
}

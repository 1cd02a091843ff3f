/* Kernels that start teams and threads, from threads that share one mapping. 201 kernels. */

// ON: ours all, plugin 15 16 19
// RUN: build
// RUN: run_kernels 201 ./teams

#include "../check.h"

enum { COUNT = 1 << 15, ROUNDS = 200 };
static int values[COUNT];

int main(void) {
#pragma omp target teams distribute parallel for num_teams(2) map(from : values)
  for (int i = 0; i < COUNT; i++)
    values[i] = i % 7;

  long expected = 0;
  for (int i = 0; i < COUNT; i++)
    expected += i % 7;

#if __clang_major__ == 15
  /* With any plugin, libomptarget 15 may abort when two threads end one mapping at once. */
#pragma omp target enter data map(to : values)
#endif
#pragma omp parallel for num_threads(4)
  for (int round = 0; round < ROUNDS; round++) {
    long sum = 0;
#pragma omp target parallel for reduction(+ : sum) map(to : values) map(sum)
    for (int i = 0; i < COUNT; i++)
      sum += values[i];
    CHECK(sum == expected);
  }
  return 0;
}

/* Prints the time of a parallel loop on all threads, as a percentage of its time on one.
 * speed_up.f90 has the same loop. */

#include "../../tests/openmp/check.h"

#include <omp.h>

#include <math.h>

enum { CELLS = 200000, ROUNDS = 10 };
static double values[CELLS];

static double least_time(int threads) {
  double least = INFINITY;
  for (int round = 0; round < ROUNDS; round++) {
    values[0] = values[CELLS - 1] = 0;
    const double start = omp_get_wtime();
#pragma omp target teams distribute parallel for thread_limit(threads) map(from : values)
    for (int i = 1; i <= CELLS; i++)
      values[i - 1] = exp(sin(i)) + log(i);
    least = fmin(least, omp_get_wtime() - start);
    CHECK(fabs(values[0] - 2.3198) < 1e-3 && values[CELLS - 1] > 12);
  }
  return least;
}

int main(void) {
  printf("%.2f\n", 100 * least_time(omp_get_max_threads()) / least_time(1));
  return 0;
}

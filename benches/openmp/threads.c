/* Prints the nanoseconds that a target region takes each thread, while several make regions at
 * once. Usage: threads THREADS [REGIONS IN A BATCH] */

#include <omp.h>

#include <stdio.h>
#include <stdlib.h>

enum { BATCHES = 20, COUNT = 64 };

static void run(long regions) {
  float a[COUNT] = {0}, b[COUNT] = {0}, c[COUNT] = {0};
  for (long i = 0; i < regions; i++) {
#pragma omp target map(to : a, b) map(tofrom : c)
    c[0] += a[0] * b[0];
  }
}

int main(int count, char **arguments) {
  const int threads = count > 1 ? (int)strtol(arguments[1], NULL, 10) : 1;
  const long regions = count > 2 ? strtol(arguments[2], NULL, 10) : 500;
  /* The quickest batch is the one that neither start-up nor another process disturbed. */
  double quickest = 1e9;
  omp_set_num_threads(threads);
  for (int batch = 0; batch < BATCHES; batch++) {
    const double start = omp_get_wtime();
#pragma omp parallel
    run(regions);
    const double taken = omp_get_wtime() - start;
    quickest = taken < quickest ? taken : quickest;
  }
  printf("%.1f\n", quickest * 1e9 / (double)regions);
  return 0;
}

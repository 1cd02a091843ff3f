/* Prints the nanoseconds that a target region takes. Usage: regions empty|arrays */

#include <omp.h>

#include <stdio.h>
#include <string.h>

enum { BATCHES = 20, REGIONS = 500, COUNT = 256 };
static float a[COUNT], b[COUNT], c[COUNT];

static void empty(void) {
#pragma omp target
  {
  }
}

static void arrays(void) {
#pragma omp target map(to : a, b) map(tofrom : c)
  c[0] += a[0] * b[0];
}

int main(int count, char **arguments) {
  void (*const region)(void) = count > 1 && strcmp(arguments[1], "arrays") == 0 ? arrays : empty;
  a[0] = b[0] = 1;
  /* The quickest batch is the one that neither start-up nor another process disturbed. */
  double quickest = 1e9;
  for (int batch = 0; batch < BATCHES; batch++) {
    const double start = omp_get_wtime();
    for (int i = 0; i < REGIONS; i++)
      region();
    const double taken = omp_get_wtime() - start;
    quickest = taken < quickest ? taken : quickest;
  }
  printf("%.1f\n", quickest * 1e9 / REGIONS);
  return region == arrays && c[0] != BATCHES * REGIONS;
}

/* An ordinary OpenMP program, which knows nothing of this library. It finds pi on a device.
 *
 *   clang-22 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu openmp.c -o openmp
 *   offload run --trace openmp.json -- ./openmp */

#include <stdio.h>

enum { STEPS = 1 << 16 };
static double heights[STEPS];

static void sample_curve(void) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < STEPS; i++) {
    const double x = (i + 0.5) / STEPS;
    heights[i] = 4 / (1 + x * x);
  }
}

static double area_under_curve(void) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < STEPS; i++)
    sum += heights[i];
  return sum / STEPS;
}

int main(void) {
#pragma omp target data map(alloc : heights)
  {
    sample_curve();
    printf("pi is %.9f\n", area_under_curve());
  }
  return 0;
}

/* slow.c, with its arrays kept on the device. */

#include <stdio.h>

enum { CELLS = 1 << 20, STEPS = 50 };

static double heat[CELLS], source[CELLS];

int main(void) {
  for (int i = 0; i < CELLS; i++)
    source[i] = i % 7;

#pragma omp target data map(tofrom : heat) map(to : source)
  for (int step = 0; step < STEPS; step++) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < CELLS; i++)
      heat[i] = 0.99 * heat[i] + source[i];
  }

  printf("%.3f\n", heat[1]);
  return 0;
}

/* An empty OpenMP target region, through the stock libomptarget. */

#include "measure.h"

static void run_regions(void) {
  for (int i = 0; i < BATCH; i++) {
#pragma omp target
    {
    }
  }
}

WORK(empty_region) { measure(1, BATCH, run_regions); }

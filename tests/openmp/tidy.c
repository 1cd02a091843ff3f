/* Uses much of the runtime, yet holds nothing between two constructs. So whichever of them fails,
 * no block or stream may be left out. */

#include "check.h"

#include <omp.h>

int scale = 2;
#pragma omp declare target(scale)

int main(void) {
  int values[3] = {1, 2, 3}, offsets[300] = {10};
  struct {
    int *values;
  } holder = {values};
#pragma omp target update to(scale)
#pragma omp target map(holder, holder.values[0 : 3]) firstprivate(offsets)
  holder.values[1] = holder.values[2] * scale + offsets[0];
  CHECK(holder.values == values);

  char *block = omp_target_alloc(8, 0), *other = omp_target_alloc(8, 1);
  if (block && other && omp_target_memset(block, 1, 8, 0))
    omp_target_memcpy(other, block, 8, 0, 0, 1, 0);
  omp_target_free(block, 0);
  omp_target_free(other, 1);
  printf("result %d\n", values[1]);
  return 0;
}

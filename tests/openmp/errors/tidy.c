/* Uses much of the runtime, and gives back at its end what the runtime keeps. So whichever call
 * fails, no block or stream may be left out. */

// Each call of the library fails in turn. The program then ends with our error, or goes on.
// ON: ours 22 host cuda
// RUN: build
// RUN: calls=$(nm -Du "$our_runtime/liboffload_omp.so" |
// RUN:   grep -oP '(offload|pool|binary)_\w+(?=@OFFLOAD)' | grep -vx offload_last_error)
// RUN: build_tool failing_calls.c -DCALLS="$(printf 'WRAP(%s) ' $calls)"
// RUN: for ((number = 1; ; number++)); do
// RUN:   attempt FAIL_CALL=$number SIM_DELAY_US=2000 LD_PRELOAD=./failing_calls.so ./tidy
// RUN:   ((status == 0 || status == 134))
// RUN:   expect 1 '; out: 0 blocks, 0 of pools, 0 binaries$'
// RUN:   expect 1 '^(offload: error: |result 16$)'
// RUN:   if grep -q 'failed nothing' out; then break; fi
// RUN: done
// RUN: ((number > 40))

#include "../check.h"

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
  omp_pause_resource(omp_pause_soft, 0);
  printf("result %d\n", values[1]);
  return 0;
}

/* Chains of `nowait` constructs that only `depend` keeps in order. 160 kernels. */

// ON: ours all, plugin 15 16 19
// RUN: build
// RUN: run_kernels 160 ./dependences

#include "../check.h"

/* Too much to be copied on the spot. */
enum { CHAINS = 8, LINKS = 20, COUNT = 1 << 16 };
static unsigned data[CHAINS][COUNT];

int main(void) {
  for (int chain = 0; chain < CHAINS; chain++) {
    unsigned *values = data[chain];
    values[COUNT - 1] = chain;
#pragma omp target enter data map(to : values[0 : COUNT]) nowait depend(out : values[0])
    for (unsigned link = 0; link < LINKS; link++) {
#pragma omp target map(alloc : values[0 : COUNT]) nowait depend(inout : values[0])
      values[COUNT - 1] = values[COUNT - 1] * 3 + link;
    }
#pragma omp target exit data map(from : values[0 : COUNT]) nowait depend(inout : values[0])
  }
#pragma omp taskwait

  for (int chain = 0; chain < CHAINS; chain++) {
    unsigned expected = chain;
    for (unsigned link = 0; link < LINKS; link++)
      expected = expected * 3 + link;
    CHECK(data[chain][COUNT - 1] == expected);
  }
  return 0;
}

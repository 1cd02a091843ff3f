/* What a kernel can be given: many values, floats, offset sections, aligned data. 4 kernels. */

// ON: ours all, plugin 15 16 19
// RUN: build
// RUN: run_kernels 4 ./arguments

#include "../check.h"

#include <stdalign.h>
#include <stdint.h>

#define TEN(DO, n)                                                                                 \
  DO(n##0) DO(n##1) DO(n##2) DO(n##3) DO(n##4) DO(n##5) DO(n##6) DO(n##7) DO(n##8) DO(n##9)
#define SEVENTY(DO) TEN(DO, 1) TEN(DO, 2) TEN(DO, 3) TEN(DO, 4) TEN(DO, 5) TEN(DO, 6) TEN(DO, 7)
#define DECLARE(n) long value##n = n;
#define MIX(n) mixed = mixed * 31 + value##n;

static void many_values(void) {
  SEVENTY(DECLARE)
  unsigned long mixed = 0;
#pragma omp target map(tofrom : mixed)
  {
    SEVENTY(MIX)
  }
  const unsigned long on_device = mixed;
  mixed = 0;
  SEVENTY(MIX)
  CHECK(on_device == mixed);
}

static void narrow_and_floating_values(void) {
  signed char byte = -3;
  float single = 0.5F;
  double wide = 1e10, sum = 0;
#pragma omp target map(from : sum)
  sum = wide + single + byte;
  CHECK(sum == 1e10 - 2.5);
}

/* The kernel gets an address before the block's start. */
static void section(void) {
  int values[100] = {[90] = 4};
#pragma omp target map(values[90 : 10])
  values[99] = values[90] + 1;
  CHECK(values[99] == 5);
}

static void over_aligned_data(void) {
  static alignas(64) char line[64];
  static alignas(4096) char page[100];
  uintptr_t addresses[2];
#pragma omp target map(line, page) map(from : addresses)
  {
    addresses[0] = (uintptr_t)line;
    addresses[1] = (uintptr_t)page;
  }
  CHECK(addresses[0] != (uintptr_t)line && addresses[0] % 64 == 0);
  CHECK(addresses[1] != (uintptr_t)page && addresses[1] % 4096 == 0);
}

int main(void) {
  many_values();
  narrow_and_floating_values();
  section();
  over_aligned_data();
  return 0;
}

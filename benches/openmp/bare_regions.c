/* Runs one kind of region many times, with as little as possible around it, for a count of its
 * instructions. Usage: bare_regions empty|arrays|present|sections COUNT */

#include "../../tests/openmp/check.h"

#include <string.h>

enum { LENGTH = 256 };
static float a[LENGTH] = {1}, b[LENGTH] = {1}, c[LENGTH];

static void empty(long count) {
  for (long i = 0; i < count; i++) {
#pragma omp target
    {
    }
  }
}

static void arrays(long count, int is_present) {
#pragma omp target data if (is_present) map(to : a, b) map(c)
  for (long i = 0; i < count; i++) {
#pragma omp target map(to : a, b) map(tofrom : c)
    c[0] += a[0] * b[0];
  }
  CHECK(c[0] == (float)count);
}

/* For each section the compiler also asks that its pointer be attached. */
static void sections(long count, float *x, float *y, float *z) {
  for (long i = 0; i < count; i++) {
#pragma omp target map(to : x[0 : LENGTH], y[0 : LENGTH]) map(tofrom : z[0 : LENGTH])
    z[0] += x[0] * y[0];
  }
  CHECK(z[0] == (float)count);
}

int main(int count, char **arguments) {
  CHECK(count == 3);
  const long regions = strtol(arguments[2], NULL, 10);
#define IS(work) (strcmp(arguments[1], work) == 0)
  if (IS("empty"))
    empty(regions);
  else if (IS("arrays") || IS("present"))
    arrays(regions, IS("present"));
  else if (IS("sections"))
    sections(regions, a, b, c);
  else
    CHECK(!"a known kind of work");
  return 0;
}

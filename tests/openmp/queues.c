/* One region, of the sort that the argument names: `small`, `long` or `nowait`. */

#include "check.h"

#include <string.h>

enum { SMALL = 1000, LONG = 2 << 20 };
static int first[LONG], second[SMALL];

int main(int count, char **arguments) {
  CHECK(count == 2);
  const int length = strcmp(arguments[1], "long") == 0 ? LONG : SMALL;
  first[length - 1] = 1;
  second[0] = 2;
  if (strcmp(arguments[1], "nowait") == 0) {
#pragma omp target nowait map(first[0 : length], second)
    first[length - 1] += second[0]++;
#pragma omp taskwait
  } else {
#pragma omp target map(first[0 : length], second)
    first[length - 1] += second[0]++;
  }
  CHECK(first[length - 1] == 3 && second[0] == 3);
  return 0;
}

/* Runs a region in `main`, and another in an exit handler. With an argument it ends its OMPT tool
 * in between, through the tool's `end_tool`. */

#include "../check.h"

#include <dlfcn.h>

static void region(void) {
  int x = 0;
#pragma omp target map(x)
  x++;
  CHECK(x == 1);
}

int main(int count, char **arguments) {
  atexit(region);
  region();
  if (count > 1)
    ((void (*)(void))dlsym(dlopen(arguments[1], RTLD_LAZY), "end_tool"))();
  return 0;
}

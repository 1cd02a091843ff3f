/* Opens the library that it is given, and with a second argument closes it again. Kernels of its
 * own come before and after. 4 kernels. */

#include "check.h"

#include <dlfcn.h>

static int doubled(int value) {
#pragma omp target map(value)
  value *= 2;
  return value;
}

int main(int count, char **arguments) {
  CHECK(count > 1 && doubled(1) == 2);
  void *library = dlopen(arguments[1], RTLD_NOW);
  CHECK(library);
  int (*count_call)(void) = (int (*)(void))dlsym(library, "count_call");
  CHECK(count_call() == 1);
  CHECK(count_call() == 2);
  if (count > 2) {
    CHECK(dlclose(library) == 0);
    puts("closed");
  }
  CHECK(doubled(2) == 4);
  return 0;
}

/* As an interpreter does, it has no OpenMP of its own. It opens a library that has, twice. */

#include <dlfcn.h>
#include <stddef.h>

int main(int count, char **arguments) {
  for (int round = 0; round < 2 && count == 2; round++) {
    void *library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    int (*count_call)(void) = library ? (int (*)(void))dlsym(library, "count_call") : NULL;
    if (!count_call || count_call() < 1 || dlclose(library) != 0)
      return 1;
  }
  return 0;
}

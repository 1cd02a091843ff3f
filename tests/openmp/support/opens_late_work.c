/* Opens a library with target regions, and calls it from an exit handler that is older than the
 * library. With `close`, that handler then closes the library. */

#include "../check.h"

#include <dlfcn.h>
#include <string.h>

static void *library;
static void (*take_step)(const char *);
static int closes;

static void at_exit(void) {
  take_step("the program's handler");
  if (closes)
    CHECK(dlclose(library) == 0);
}

int main(int count, char **arguments) {
  CHECK(count == 3 && atexit(at_exit) == 0);
  closes = strcmp(arguments[2], "close") == 0;
  library = dlopen(arguments[1], RTLD_NOW);
  CHECK(library);
  *(void **)&take_step = dlsym(library, "take_step");
  take_step("main");
  return 0;
}

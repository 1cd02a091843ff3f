/* Offers each file to a plugin as libomptarget would, and prints the answers.
 * Usage: offer_images PLUGIN FILE... */

#include "check.h"

#include <dlfcn.h>

typedef struct {
  const char *begin, *end;
  const void *entries_begin, *entries_end;
} image_t;

int main(int count, char **arguments) {
  void *plugin = dlopen(arguments[1], RTLD_NOW);
  CHECK(plugin);
  int (*start)(void) = (int (*)(void))dlsym(plugin, "__tgt_rtl_init_plugin");
  int (*takes)(image_t *) = (int (*)(image_t *))dlsym(plugin, "__tgt_rtl_is_valid_binary");
  CHECK(start() == 0);
  for (int i = 2; i < count; i++) {
    static char bytes[1 << 20];
    FILE *file = fopen(arguments[i], "rb");
    CHECK(file);
    image_t image = {.begin = bytes, .end = bytes + fread(bytes, 1, sizeof bytes, file)};
    CHECK(feof(file));
    fclose(file);
    printf("%s %s\n", takes(&image) ? "takes" : "declines", arguments[i]);
  }
  return 0;
}

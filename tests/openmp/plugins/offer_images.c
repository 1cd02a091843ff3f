/* Offers each file to a plugin as libomptarget would, and prints the answers.
 * Usage: offer_images PLUGIN FILE... */

// ON: plugin 16
// RUN: build_plain -ldl
// RUN: run ./offer_images "$build/examples-c/libomptarget.rtl.ppc64.so" \
// RUN:   "$root"/tests/corpus/{omp14_device_image.so,README.md,cubin120_sm_52.cubin} \
// RUN:   "$root"/tests/corpus/{hsaco_v5_gfx90a.hsaco,bitcode15_nvptx.bc,ptx_crlf.ptx}
// RUN: expect 1 '^takes .*/omp14_device_image.so$'
// RUN: expect 5 '^declines '

#include "../check.h"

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

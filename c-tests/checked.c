/* A program for memory checkers and profilers to watch. Usage: checked KERNELS MISTAKE */

#include <offload.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call) ((call) == OFFLOAD_OK ? (void)0 : (puts(offload_last_error()), exit(2)))

static offload_device_t device;

static char *allocate(size_t alignment) {
  const offload_alloc_options_t options = {.struct_size = sizeof options, .alignment = alignment};
  void *block;
  MUST(offload_memory_alloc(device, 100, &options, &block));
  return block;
}

int main(int count, char **words) {
  static char image[1 << 20];
  FILE *file = count == 3 ? fopen(words[1], "rb") : NULL;
  if (!file)
    return 2;
  size_t size = fread(image, 1, sizeof image, file);
  fclose(file);
  offload_module_t module;
  MUST(offload_runtime_start());
  MUST(offload_device_list(&device, 1, &(size_t){0}));
  MUST(offload_module_load(device, image, size, &module));

#define IS(mistake) (strcmp(words[2], mistake) == 0)
  char *block = allocate(IS("aligned") ? 4096 : 0), *place = block;
  if (IS("overrun") || IS("aligned"))
    place += 100;
  if (IS("freed")) {
    MUST(offload_memory_free(device, block, NULL));
    block = allocate(0);
  }
  offload_kernel_t kernel;
  const offload_launch_t launch = {
      .struct_size = sizeof launch, .arguments = (void *[]){(void *)&place}, .argument_count = 1};
  MUST(offload_module_kernel(module, IS("busy") ? "spin" : "poke", &kernel));
  MUST(offload_kernel_run(kernel, &launch));

  offload_memory_stats_t stats = {.struct_size = sizeof stats};
  MUST(offload_memory_free(device, block, NULL));
  MUST(offload_memory_stats(device, &stats));
  printf("cached %zu\n", stats.bytes_cached);
  MUST(offload_runtime_stop());
  return 0;
}

/* Launches an AMD image of kernels.c through the C API, and breaks the one rule that its argument
 * names. So the simulated driver is seen to refuse each. Usage: breaches IMAGE RULE */

// ON: ours 19 hip
// RUN: build_plain -L"$prefix/lib" -loffload -Wl,-rpath,"$prefix/lib"
// RUN: build kernels.c
// RUN: as=kernels22 compiler=22 build kernels.c
// RUN: image=$(offload extract -f -o . kernels) image22=$(offload extract -f -o . kernels22)
// RUN: unset SIM_DEVICE_CODE
// RUN: run_directly SIM_PCIE_ATOMICS=0 ./breaches "$image" none
// RUN: expect 1 'all is well'
// RUN: for case in "kind:within the load" "stack:dynamic stack" "heap:the heap" \
// RUN:   "reduction:no launch environment" "buffer:too small" "block:320" "hostcall:401" \
// RUN:   "version:version 4"; do
// RUN:   [[ $case != version:* ]] || image=$image22
// RUN:   runtime=none attempt SIM_PCIE_ATOMICS=0 ./breaches "$image" "${case%%:*}"
// RUN:   ((status != 0))
// RUN:   expect 1 "${case#*:}"
// RUN: done

#define _GNU_SOURCE
#include "../check.h"

#include <offload.h>

#include <string.h>

#define OK(call) CHECK((call) == OFFLOAD_OK || !puts(offload_last_error()))

static const char *breach;
static char image[1 << 20];
static size_t image_size;
static offload_device_t device;
static offload_module_t module;

static bool keeps(const char *rule) { return strcmp(rule, breach) != 0; }

static void replace(const char *old, const char *new) {
  for (char *at; (at = memmem(image, image_size, old, strlen(old)));)
    memcpy(at, new, strlen(old)); // NOLINT(bugprone-not-null-terminated-result): it is no string
}

static uintptr_t allocate(size_t size) {
  void *block;
  OK(offload_memory_alloc(device, size, NULL, &block));
  return (uintptr_t)block;
}

static void put(uintptr_t to, const uint64_t *words, size_t count) {
  OK(offload_memory_copy_now(device, (void *)to, words, 8 * count, OFFLOAD_COPY_TO_DEVICE, 0));
}

static uintptr_t global(const char *name) {
  void *address = NULL;
  offload_module_global(module, name, &address, NULL);
  return (uintptr_t)address;
}

static void keep_if_it_has_part(void *name, const offload_symbol_t *symbol) {
  if (symbol->kind == OFFLOAD_SYMBOL_KERNEL && strstr(symbol->name, name))
    snprintf(name, 200, "%s", symbol->name);
}

/* Its first argument is `environment`, and it gets as many more as it takes. */
static void run(const char *part_of_name, uint32_t threads, uintptr_t environment) {
  char name[200];
  offload_binary_t binary;
  offload_kernel_t kernel;
  snprintf(name, sizeof name, "%s", part_of_name);
  OK(binary_parse(image, image_size, &binary));
  OK(binary_image_symbols(binary, 0, keep_if_it_has_part, name));
  OK(offload_module_kernel(module, name, &kernel));
  uintptr_t zero = 0;
  void *arguments[] = {&environment, &zero, &zero, &zero};
  offload_launch_t launch = {sizeof launch, {1000}, {threads}, .arguments = arguments};
  offload_status_t status;
  while ((status = offload_kernel_run(kernel, &launch)) == OFFLOAD_ERROR_INVALID_ARGUMENT &&
         launch.argument_count < 4)
    launch.argument_count++;
  OK(status);
}

static void give_heap(void) {
  const uintptr_t heap = allocate(4096), pool = global("__omp_rtl_device_memory_pool");
  if (pool)
    put(pool, (uint64_t[]){heap, keeps("heap") ? heap + 4096 - pool : heap + 8192 - pool}, 2);
}

int main(int count, char **arguments) {
  CHECK(count == 3);
  FILE *file = fopen(arguments[1], "rb");
  CHECK(file);
  image_size = fread(image, 1, sizeof image, file);
  fclose(file);
  breach = arguments[2];
  if (keeps("kind"))
    replace("\244init", "\244none"), replace("\244fini", "\244none");
  if (keeps("hostcall"))
    replace("hidden_hostcall_buffer", "hidden_global_offset_x");
  if (!keeps("version"))
    image[8] = 2;

  size_t devices;
  OK(offload_runtime_start_backends("hip"));
  OK(offload_device_list(&device, 1, &devices));
  OK(offload_module_load(device, image, image_size, &module));
  if (keeps("stack"))
    OK(offload_device_set_property(device, OFFLOAD_PROPERTY_STACK_LIMIT, 16384));
  give_heap();
  run("amdgcn.device.init", 1, 0);
  const uintptr_t environment = allocate(16);
  put(environment, (uint64_t[]){0, allocate(keeps("buffer") ? 8000 : 8)}, 2);
  run("teams_reduce", keeps("block") ? 256 : 320, keeps("reduction") ? environment : 0);
  OK(offload_module_unload(module));
  puts("all is well");
  return 0;
}

/* For each kind of finding, a program that has that fault alone, and its mended twin.
 *
 * Usage: planted KIND faulty|mended KERNEL_FILE
 *
 * The device and the clock are those of modelled.c, so no time depends on the machine. */

#include "modelled.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 20, SIZE = 1 << 16, KERNEL_US = 4000, OUTPUT_US = 50000 };

static bool is_mended;
static offload_device_t device;
static offload_stream_t streams[2];
static offload_kernel_t kernel;
static unsigned char host[SIZE], other_host[SIZE];
static void *block;

/* Makes a call, as from its own line. */
#define AT(name, call)                                                                             \
  do {                                                                                             \
    static const offload_location_t here = {                                                       \
        .struct_size = sizeof here, .file = __FILE__, .variable = (name), .line = __LINE__};       \
    check(profiler_set_location(&here, NULL));                                                     \
    check(call);                                                                                   \
    check(profiler_set_location(NULL, NULL));                                                      \
  } while (0)

static void check(offload_status_t status) {
  if (status != OFFLOAD_OK) {
    fprintf(stderr, "planted: %s\n", offload_last_error());
    exit(1);
  }
}

static offload_status_t send(const void *from, size_t offset, size_t size) {
  return offload_memory_copy_now(device, (char *)block + offset, (const char *)from + offset, size,
                                 OFFLOAD_COPY_TO_DEVICE, 0);
}

static offload_status_t fetch(void) {
  return offload_memory_copy_now(device, host, block, SIZE, OFFLOAD_COPY_TO_HOST, 0);
}

/* Each stream's kernels have a byte of their own. */
static void launch(size_t stream, unsigned long microseconds) {
  void *data = (char *)block + stream;
  void *arguments[] = {&data, &microseconds};
  const offload_launch_t work = {
      .struct_size = sizeof work, .arguments = arguments, .argument_count = 2};
  check(offload_kernel_launch(streams[stream], kernel, &work));
}

static void run_kernel(void) {
  launch(0, KERNEL_US);
  check(offload_stream_synchronize(streams[0]));
}

static void duplicate_transfer(int step) {
  if (step == 0 || !is_mended)
    AT("table", send(host, 0, SIZE)); /* duplicate_transfer */
  run_kernel();
}

static void round_trip(int step) {
  if (step == 0 || !is_mended)
    AT("grid", send(host, 0, SIZE)); /* round_trip */
  run_kernel();
  if (step == STEPS - 1 || !is_mended)
    check(fetch());
}

static void unused_transfer(int step) {
  host[0] = other_host[0] = (unsigned char)step;
  if (!is_mended)
    AT("scratch", send(other_host, 0, SIZE)); /* unused_transfer */
  check(send(host, 0, SIZE));
  run_kernel();
}

static void repeated_allocation(int step) {
  static void *scratch;
  const offload_alloc_options_t options = {.struct_size = sizeof options, .host_pointer = host};
  if (step == 0 || !is_mended)
    AT("scratch", offload_memory_alloc(device, SIZE, &options, &scratch)); /* repeated_allocation */
  run_kernel();
  if (step == STEPS - 1 || !is_mended)
    check(offload_memory_free(device, scratch, NULL));
}

static void small_transfers(int step) {
  const size_t count = is_mended ? 1 : 100, size = 800 / count;
  for (size_t i = 0; step == 0 && i < count; i++)
    AT("weights", send(host, i * size, size)); /* small_transfers */
  run_kernel();
}

static void no_overlap(int step) {
  for (size_t i = 0; i < 2; i++) {
    launch(i, KERNEL_US);
    if (!is_mended)
      AT(NULL, offload_stream_synchronize(streams[i])); /* no_overlap */
  }
  for (size_t i = 0; step == STEPS - 1 && i < 2; i++)
    check(offload_stream_synchronize(streams[i]));
}

static void idle_device(int step) {
  static const offload_location_t here = {
      .struct_size = sizeof here, .file = __FILE__, .line = __LINE__}; /* idle_device */
  offload_record_t range = {
      .struct_size = sizeof range, .kind = OFFLOAD_KIND_RANGE, .name = "output", .location = &here};
  launch(0, OUTPUT_US);
  if (!is_mended)
    check(offload_stream_synchronize(streams[0]));
  check(profiler_begin(&range));
  spend(OUTPUT_US);
  check(profiler_end(&range));
  if (step == STEPS - 1)
    check(offload_stream_synchronize(streams[0]));
}

static void open_device(const char *kernel_file) {
  size_t count;
  check(start_modelled_device());
  check(offload_device_list(&device, 1, &count));

  static char image[1 << 20];
  FILE *file = fopen(kernel_file, "rb");
  const size_t size = file ? fread(image, 1, sizeof image, file) : 0;
  if (file)
    fclose(file);
  offload_module_t module;
  offload_pool_t pool, events;
  check(offload_module_load(device, image, size, &module));
  check(offload_module_kernel(module, "work", &kernel));
  check(offload_device_pools(device, &pool, &events));
  for (size_t i = 0; i < 2; i++) {
    void *stream;
    check(pool_acquire(pool, &stream));
    streams[i] = stream;
  }
  check(offload_memory_alloc(device, SIZE, NULL, &block));
}

int main(int argc, char **argv) {
  static const struct {
    const char *kind;
    void (*step)(int);
  } programs[] = {{"duplicate_transfer", duplicate_transfer},
                  {"round_trip", round_trip},
                  {"unused_transfer", unused_transfer},
                  {"repeated_allocation", repeated_allocation},
                  {"small_transfers", small_transfers},
                  {"no_overlap", no_overlap},
                  {"idle_device", idle_device}};
  for (size_t i = 0; argc == 4 && i < sizeof programs / sizeof *programs; i++) {
    if (strcmp(argv[1], programs[i].kind) == 0) {
      is_mended = strcmp(argv[2], "mended") == 0;
      open_device(argv[3]);
      for (int step = 0; step < STEPS; step++)
        programs[i].step(step);
      return offload_runtime_stop();
    }
  }
  fprintf(stderr, "usage: planted KIND faulty|mended KERNEL_FILE\n");
  return 2;
}

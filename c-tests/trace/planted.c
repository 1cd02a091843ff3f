/* For each kind of finding, a program that has that fault alone, and its mended twin.
 *
 * Usage: planted KIND faulty|mended KERNEL_FILE
 *
 * The programs that run on the host backend print their results, which mending must not change.
 *
 * The device is the example backend, with calls made as slow as those of a GPU and then some, so
 * that the machine's noise is small beside them. Streams that overlap take the host backend. */

#include <offload.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STEPS = 20, SIZE = 1 << 16, COPY_US = 3000, ALLOC_US = 1500, KERNEL_US = 4000 };
/* The idle device's gaps must outweigh any delay that a busy machine adds. */
enum { OUTPUT_US = 50000 };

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
  if (!is_mended)
    run_kernel();
  for (int i = 0; is_mended && step == 0 && i < STEPS; i++)
    launch(0, OUTPUT_US + OUTPUT_US / 2);
  check(profiler_begin(&range));
  usleep(OUTPUT_US);
  check(profiler_end(&range));
  if (step == STEPS - 1)
    check(offload_stream_synchronize(streams[0]));
}

static offload_status_t slow_copy(void *own, void *stream, void *to, const void *from, size_t size,
                                  uint32_t direction) {
  usleep(size < SIZE ? COPY_US / 3 : COPY_US);
  return offload_backend_table()->memory_copy(own, stream, to, from, size, direction);
}

static offload_status_t slow_alloc(void *own, uint32_t kind, size_t size, void **made) {
  usleep(ALLOC_US);
  return offload_backend_table()->memory_alloc(own, kind, size, made);
}

static void open_device(bool is_slow, const char *kernel_file) {
  static offload_backend_t backend;
  backend = *offload_backend_table();
  backend.memory_copy = slow_copy;
  backend.memory_alloc = slow_alloc;
  setenv("OFFLOAD_BACKENDS", is_slow ? "-cuda,-hip,-host" : "host", 1);
  setenv("OFFLOAD_CACHE_BUDGET", "0", 1);
  size_t count;
  check(offload_runtime_start());
  if (is_slow)
    check(offload_backend_register(&backend));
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
    bool is_slow;
  } programs[] = {{"duplicate_transfer", duplicate_transfer, true},
                  {"round_trip", round_trip, true},
                  {"unused_transfer", unused_transfer, true},
                  {"repeated_allocation", repeated_allocation, true},
                  {"small_transfers", small_transfers, true},
                  {"no_overlap", no_overlap, false},
                  {"idle_device", idle_device, false}};
  for (size_t i = 0; argc == 4 && i < sizeof programs / sizeof *programs; i++) {
    if (strcmp(argv[1], programs[i].kind) == 0) {
      is_mended = strcmp(argv[2], "mended") == 0;
      open_device(programs[i].is_slow, argv[3]);
      if (!programs[i].is_slow)
        check(send(host, 0, SIZE));
      for (int step = 0; step < STEPS; step++)
        programs[i].step(step);
      if (!programs[i].is_slow) {
        check(fetch());
        printf("%d %d\n", host[0], host[1]);
      }
      return offload_runtime_stop();
    }
  }
  fprintf(stderr, "usage: planted KIND faulty|mended KERNEL_FILE\n");
  return 2;
}

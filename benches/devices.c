/* Our side of the device rows, on the best device there is. liboffload.c has the same works. */

#include "measure.h"

#include <offload.h>

#include <stdlib.h>
#include <string.h>

enum { COPY_SIZE = 64 << 20 };

static offload_device_t device;
static offload_pool_t streams;
static offload_kernel_t kernel;
static void *stream, *from, *to;

static void open_device(void) {
  size_t count;
  offload_device_info_t info = {.struct_size = sizeof info};
  MUST(offload_runtime_start() || offload_device_list(&device, 1, &count));
  MUST(offload_device_info(device, &info));
  MUST(strcmp(info.backend, getenv("BENCH_BACKEND") ?: "") != 0);
  MUST(offload_device_pools(device, &streams, NULL));
}

WORK(start_and_stop) {
  open_device();
  MUST(offload_runtime_stop());
}

static void allocate_each_size(void) {
  for (int i = 0; i < BATCH * ALLOCATION_SIZES; i++) {
    void *block;
    MUST(offload_memory_alloc(device, allocation_size(i % ALLOCATION_SIZES), NULL, &block));
    MUST(offload_memory_free(device, block, NULL));
  }
}

WORK(alloc_and_free) {
  open_device();
  measure(number, BATCH * ALLOCATION_SIZES, allocate_each_size);
}

/* The number is that of other blocks in use; as many again are cached. */
WORK(alloc_among_blocks) {
  open_device();
  void **blocks = (void **)calloc(2 * number, sizeof *blocks);
  MUST(!blocks);
  for (long i = 0; i < 2 * number; i++)
    MUST(offload_memory_alloc(device, allocation_size((int)(i % 4)), NULL, &blocks[i]));
  for (long i = 0; i < 2 * number; i++)
    MUST(i < number && offload_memory_free(device, blocks[i], NULL));
  free((void *)blocks);
  measure(1, BATCH * ALLOCATION_SIZES, allocate_each_size);
}

static void cycle_streams(void) {
  for (int i = 0; i < BATCH; i++) {
    void *taken;
    MUST(pool_acquire(streams, &taken));
    MUST(pool_release(streams, taken));
  }
}

WORK(get_stream) {
  open_device();
  measure(number, BATCH, cycle_streams);
}

static void load_kernel(const char *file) {
  size_t size;
  offload_module_t module;
  const void *image = map_file(file, &size);
  open_device();
  MUST(offload_module_load(device, image, size, &module));
  MUST(offload_module_kernel(module, "saxpy", &kernel) || pool_acquire(streams, &stream));
}

static void launch_on(offload_stream_t own) {
  uint32_t length = 0;
  float a = 0;
  const offload_launch_t launch = {.struct_size = sizeof launch,
                                   .arguments = (void *[]){&length, &a, &from, &to},
                                   .argument_sizes = (size_t[]){4, 4, 8, 8},
                                   .argument_count = 4};
  MUST(offload_kernel_launch(own, kernel, &launch));
  MUST(offload_stream_synchronize(own));
}

static void launch_batch(void) {
  for (int i = 0; i < BATCH; i++)
    launch_on(stream);
}

WORK(launch_and_synchronize) {
  load_kernel(file);
  measure(1, BATCH, launch_batch);
}

static void run_regions(void) {
  for (int i = 0; i < BATCH; i++) {
    void *own, *block;
    MUST(pool_acquire(streams, &own) || offload_memory_alloc(device, 4096, NULL, &block));
    launch_on(own);
    MUST(offload_memory_free(device, block, own) || pool_release(streams, own));
  }
}

/* A stream, a block, a launch and a wait. The number is that of threads. */
WORK(region_on_threads) {
  load_kernel(file);
  measure(number, BATCH, run_regions);
}

/* The number is that of other streams that are out, and have been used. */
WORK(region_among_streams) {
  load_kernel(file);
  for (long i = 0; i < number; i++) {
    MUST(pool_acquire(streams, &stream));
    launch_on(stream);
  }
  measure(1, BATCH, run_regions);
}

static void prepare_copy(void) {
  open_device();
  MUST(pool_acquire(streams, &stream) || offload_memory_alloc(device, COPY_SIZE, NULL, &to));
  MUST(!(from = malloc(COPY_SIZE)));
  memset(from, 1, COPY_SIZE);
  memset(to, 1, COPY_SIZE);
}

static void copy_once(void) {
  MUST(offload_memory_copy(stream, to, from, COPY_SIZE, OFFLOAD_COPY_TO_DEVICE, 0));
  MUST(offload_stream_synchronize(stream));
}

static void memcpy_once(void) { memcpy(to, from, COPY_SIZE); }

WORK(large_copy) {
  prepare_copy();
  measure(1, 1, copy_once);
}

WORK(large_memcpy) {
  prepare_copy();
  measure(1, 1, memcpy_once);
}

/* Runs SAXPY from several threads on the best device that a binary has a kernel for, checks the
 * numbers, and prints what a profiler saw.
 *
 * Usage: saxpy BINARY */

#include <offload.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 4, ROUNDS = 8, COUNT = 1 << 16, BLOCK = 256 };

static void check(offload_status_t status) {
  if (status != OFFLOAD_OK) {
    fprintf(stderr, "saxpy: %s\n", offload_last_error());
    exit(1);
  }
}

/* The profiler: a count, bytes and time for each kind of operation. */

typedef struct {
  uint32_t kind;
  const char *label;
  atomic_ullong count, bytes, ns;
} tally_t;

static tally_t tallies[] = {
    {.kind = OFFLOAD_KIND_LOAD, .label = "loads"},
    {.kind = OFFLOAD_KIND_ALLOC, .label = "allocations"},
    {.kind = OFFLOAD_KIND_TRANSFER, .label = "transfers"},
    {.kind = OFFLOAD_KIND_KERNEL, .label = "kernels"},
    {.kind = OFFLOAD_KIND_FREE, .label = "frees"},
    {.kind = 0},
};

static void add_to_tally(void *user, const offload_record_t *record, void *data) {
  (void)data;
  for (tally_t *tally = user; tally->kind; tally++) {
    if (tally->kind == record->kind) {
      tally->count++;
      tally->bytes += record->size;
      tally->ns += record->end_ns - record->start_ns;
    }
  }
}

/* The work. */

static offload_device_t device;
static offload_pool_t streams;
static offload_kernel_t kernel;
static atomic_int wrong_results;

/* y += a * x, on a stream from the pool. */
static void saxpy(float a, const float *x, float *y) {
  void *stream, *device_x, *device_y;
  const size_t size = COUNT * sizeof(float);
  check(pool_acquire(streams, &stream));
  check(offload_memory_alloc(device, size, NULL, &device_x));
  check(offload_memory_alloc(device, size, NULL, &device_y));

  uint32_t count = COUNT;
  const offload_launch_t launch = {
      .struct_size = sizeof launch,
      .grid = {COUNT / BLOCK},
      .block = {BLOCK},
      .arguments = (void *[]){&count, &a, &device_x, &device_y},
      .argument_sizes = (size_t[]){sizeof count, sizeof a, sizeof device_x, sizeof device_y},
      .argument_count = 4,
  };
  check(offload_memory_copy(stream, device_x, x, size, OFFLOAD_COPY_TO_DEVICE, 0));
  check(offload_memory_copy(stream, device_y, y, size, OFFLOAD_COPY_TO_DEVICE, 0));
  check(offload_kernel_launch(stream, kernel, &launch));
  check(offload_memory_copy(stream, y, device_y, size, OFFLOAD_COPY_TO_HOST, 0));
  check(offload_memory_free(device, device_x, stream));
  check(offload_memory_free(device, device_y, stream));

  check(offload_stream_synchronize(stream));
  check(pool_release(streams, stream));
}

typedef struct {
  pthread_t thread;
  float a, x[COUNT], y[COUNT];
} worker_t;

static void *work(void *argument) {
  worker_t *own = argument;
  for (int i = 0; i < COUNT; i++)
    own->x[i] = (float)i;
  for (int round = 0; round < ROUNDS; round++)
    saxpy(own->a, own->x, own->y);
  for (int i = 0; i < COUNT; i++)
    wrong_results += own->y[i] != ROUNDS * own->a * own->x[i];
  return NULL;
}

/* Picks the best device that the file has an image for, and loads its kernel. */
static void load_kernel(const char *path) {
  static char bytes[16 << 20];
  FILE *file = fopen(path, "rb");
  if (!file) {
    perror(path);
    exit(1);
  }
  size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);

  offload_binary_t binary;
  size_t best;
  offload_module_t module;
  check(binary_parse(bytes, size, &binary));
  check(offload_device_select(binary, &device, &best));
  check(offload_module_load(device, bytes, size, &module));
  check(offload_module_kernel(module, "saxpy", &kernel));

  offload_device_info_t info = {.struct_size = sizeof info};
  check(offload_device_info(device, &info));
  printf("device: %s (%s backend), with image %zu of %s\n", info.name, info.backend, best, path);
  check(binary_destroy(binary));
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: saxpy BINARY\n");
    return 2;
  }
  const offload_profiler_config_t profiler = {
      .struct_size = sizeof profiler, .user = tallies, .on_record = add_to_tally};
  check(profiler_attach(&profiler, NULL));
  check(offload_runtime_start());
  load_kernel(argv[1]);
  check(offload_device_pools(device, &streams, NULL));

  static worker_t workers[THREADS];
  for (int i = 0; i < THREADS; i++) {
    workers[i].a = (float)(i + 1);
    pthread_create(&workers[i].thread, NULL, work, &workers[i]);
  }
  for (int i = 0; i < THREADS; i++)
    pthread_join(workers[i].thread, NULL);
  check(offload_runtime_stop());

  printf("SAXPY: %d rounds on each of %d threads, %d wrong results\n", ROUNDS, THREADS,
         (int)wrong_results);
  printf("the profiler saw:\n");
  for (tally_t *tally = tallies; tally->kind; tally++)
    printf("  %3llu %-12s %9llu bytes %9.3f ms\n", (unsigned long long)tally->count, tally->label,
           (unsigned long long)tally->bytes, (double)tally->ns / 1e6);
  return wrong_results != 0;
}

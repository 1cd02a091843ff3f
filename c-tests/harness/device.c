#include "device.h"

#include "kernels.h"

rig_t open_device(size_t index) {
  offload_device_t devices[16];
  size_t count;
  OK(offload_runtime_start());
  OK(offload_device_list(devices, LENGTH(devices), &count));
  CHECK(index < count);
  rig_t rig = {.device = devices[index], .info = SIZED(offload_device_info_t)};
  OK(offload_device_info(rig.device, &rig.info));
  const char *backend = getenv("TEST_BACKEND");
  CHECK(!backend || strcmp(backend, rig.info.backend) == 0);
  OK(offload_device_pools(rig.device, &rig.streams, &rig.events));
  return rig;
}

static void *take(offload_pool_t pool) {
  void *resource;
  OK(pool_acquire(pool, &resource));
  return resource;
}

offload_stream_t take_stream(const rig_t *rig) { return take(rig->streams); }
offload_event_t take_event(const rig_t *rig) { return take(rig->events); }

offload_module_t load_kernels(const rig_t *rig) {
  offload_module_t module;
  OK(offload_module_load(rig->device, kernels, kernels_size, &module));
  return module;
}

offload_kernel_t find_kernel(offload_module_t module, const char *name) {
  offload_kernel_t kernel;
  OK(offload_module_kernel(module, name, &kernel));
  return kernel;
}

void *allocate(const rig_t *rig, size_t size, offload_stream_t stream) {
  void *block;
  OK(offload_memory_alloc(rig->device, size, &SIZED(offload_alloc_options_t, .stream = stream),
                          &block));
  return block;
}

offload_memory_stats_t memory_stats(const rig_t *rig) {
  offload_memory_stats_t stats = SIZED(offload_memory_stats_t);
  OK(offload_memory_stats(rig->device, &stats));
  return stats;
}

offload_pool_stats_t stats_of(offload_pool_t pool) {
  offload_pool_stats_t stats = SIZED(offload_pool_stats_t);
  OK(pool_stats(pool, &stats));
  return stats;
}

offload_status_t launch_plain(offload_stream_t stream, offload_kernel_t kernel) {
  return offload_kernel_launch(stream, kernel, &SIZED(offload_launch_t));
}

enum { COUNT = 256 };

static offload_status_t queue_saxpy(offload_stream_t stream, offload_kernel_t saxpy, float a,
                                    void *blocks[2], float *x, float *y) {
  const size_t size = COUNT * sizeof(float);
  uint32_t count = COUNT;
  const offload_launch_t launch = SIZED(
      offload_launch_t, .block = {COUNT}, .arguments = (void *[]){&count, &a, blocks, blocks + 1},
      .argument_sizes = (size_t[]){4, 4, 8, 8}, .argument_count = 4);
  offload_status_t status =
      offload_memory_copy(stream, blocks[0], x, size, OFFLOAD_COPY_TO_DEVICE, 0);
  status = status ?: offload_memory_fill(stream, blocks[1], size, &a, sizeof a);
  status = status ?: offload_kernel_launch(stream, saxpy, &launch);
  return status ?: offload_memory_copy(stream, y, blocks[1], size, OFFLOAD_COPY_TO_HOST, 0);
}

/* Work must be over before its host buffers go, so a refused call is made again. */
static bool is_worth_retrying(offload_status_t status) {
  return status == OFFLOAD_ERROR_DRIVER || status == OFFLOAD_ERROR_OUT_OF_MEMORY;
}

offload_status_t try_saxpy(const rig_t *rig, offload_kernel_t saxpy, float a) {
  float x[COUNT], y[COUNT] = {0};
  for (int i = 0; i < COUNT; i++)
    x[i] = (float)i;
  void *stream, *blocks[2] = {NULL, NULL};
  offload_status_t status = pool_acquire(rig->streams, &stream);
  if (status != OFFLOAD_OK)
    return status;
  const offload_alloc_options_t on_stream = SIZED(offload_alloc_options_t, .stream = stream);
  for (int i = 0; i < 2; i++)
    status = status ?: offload_memory_alloc(rig->device, sizeof x, &on_stream, &blocks[i]);
  status = status ?: queue_saxpy(stream, saxpy, a, blocks, x, y);
  for (int i = 0; i < 2; i++) {
    const offload_status_t freed = offload_memory_free(rig->device, blocks[i], stream);
    status = status ?: freed;
  }
  offload_status_t waited;
  do {
    waited = offload_stream_synchronize(stream);
    status = status ?: waited;
  } while (is_worth_retrying(waited));
  const offload_status_t released = pool_release(rig->streams, stream);
  for (int i = 0; i < COUNT && status == OFFLOAD_OK; i++)
    CHECK(y[i] == a + a * x[i]);
  return status ?: released;
}

static int wait_at(void *gate) {
  AWAIT(((gate_t *)gate)->is_open);
  return 0;
}

void hold(offload_stream_t stream, gate_t *gate) {
  gate->is_open = false;
  OK(offload_stream_call(stream, wait_at, gate));
}

#include "plugin.h"

static offload_pool_t lender, streams;
static offload_profiler_t profiler;
static offload_device_t device;
static void *borrowed, *stream, *block;
static int fills_heard;

static void count(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
  fills_heard++;
}

static offload_status_t start(offload_pool_t runtimes_pool) {
  const offload_profiler_config_t config = {
      .struct_size = sizeof config, .kinds = OFFLOAD_KIND_FILL, .on_record = count};
  size_t devices;
  lender = runtimes_pool;
  return (lender ? pool_acquire(lender, &borrowed) : OFFLOAD_OK)
             ?: profiler_attach(&config, &profiler)
             ?: offload_runtime_start()
             ?: offload_device_list(&device, 1, &devices)
             ?: offload_device_pools(device, &streams, NULL)
             ?: pool_acquire(streams, &stream)
             ?: offload_memory_alloc(device, 1 << 16, NULL, &block);
}

static offload_status_t work(void) {
  return offload_memory_fill(stream, block, 1 << 16, "x", 1) ?: offload_stream_synchronize(stream);
}

static offload_status_t give_back(void) { return pool_release(lender, borrowed); }

/* Its stream and block are left for the last stop to destroy. */
static offload_status_t stop(void) { return offload_runtime_stop() ?: profiler_detach(profiler); }

const plugin_t plugin = {start, work, give_back, stop, &fills_heard};

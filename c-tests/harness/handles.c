#include "handles.h"

#include "kernels.h"

enum { BLOCK_SIZE = 64 };

static int create(void *user, void **resource) {
  static uintptr_t made;
  *resource = (void *)++made;
  return user != NULL;
}

static void ignore(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
}

static void ignore_symbol(void *user, const offload_symbol_t *symbol) { (void)user, (void)symbol; }
static int do_nothing(void *user) { return user != NULL; }

static void *take_and_warm(offload_pool_t pool) {
  void *kept, *returned;
  OK(pool_acquire(pool, &kept));
  OK(pool_acquire(pool, &returned));
  OK(pool_release(pool, returned));
  return kept;
}

handles_t make_handles(void) {
  handles_t h = {.rig = open_device(0)};
  OK(profiler_attach(
      &SIZED(offload_profiler_config_t, .kinds = OFFLOAD_KIND_CLOCK, .on_record = ignore),
      &h.profiler));
  OK(binary_parse(kernels, kernels_size, &h.binary));
  h.module = load_kernels(&h.rig);
  h.kernel = find_kernel(h.module, "count");
  h.stream = take_and_warm(h.rig.streams);
  h.event = take_and_warm(h.rig.events);
  OK(pool_create(&SIZED(offload_pool_config_t, .create = create), &h.pool));
  h.resource = take_and_warm(h.pool);
  h.block = allocate(&h.rig, BLOCK_SIZE, NULL);
  OK(offload_memory_free(h.rig.device, allocate(&h.rig, BLOCK_SIZE, NULL), NULL));
  return h;
}

#define REFUSED(call) check_status(HERE, #call, call, status)

static void check_pool_refused(offload_pool_t pool, void *resource, offload_status_t status) {
  void *taken;
  REFUSED(pool_acquire(pool, &taken));
  REFUSED(pool_acquire_wait(pool, OFFLOAD_WAIT_FOREVER, &taken));
  REFUSED(pool_release(pool, resource));
  REFUSED(pool_trim(pool, 0));
  REFUSED(pool_stats(pool, &SIZED(offload_pool_stats_t)));
  REFUSED(pool_destroy(pool));
}

static void check_binary_refused(offload_binary_t binary, offload_status_t status) {
  size_t number;
  const void *data;
  REFUSED(binary_image_count(binary, &number));
  REFUSED(binary_image_info(binary, 0, &SIZED(offload_image_info_t)));
  REFUSED(binary_image_data(binary, 0, &data, &number));
  REFUSED(binary_image_symbols(binary, 0, ignore_symbol, NULL));
  REFUSED(binary_select(binary, NULL, "sm_90", &number));
  REFUSED(binary_destroy(binary));
}

void check_refused(const handles_t *h, offload_status_t status) {
  offload_device_t device = h->rig.device;
  offload_pool_t pool;
  offload_module_t module;
  offload_kernel_t kernel;
  void *pointer;
  char byte = 0;
  bool is_done;
  check_pool_refused(h->pool, h->resource, status);
  check_pool_refused(h->rig.streams, h->stream, status);
  check_pool_refused(h->rig.events, h->event, status);
  check_binary_refused(h->binary, status);
  REFUSED(profiler_detach(h->profiler));

  REFUSED(offload_device_info(device, &SIZED(offload_device_info_t)));
  REFUSED(offload_device_pools(device, &pool, NULL));
  REFUSED(offload_device_native(device, &pointer));
  REFUSED(offload_device_synchronize(device));
  REFUSED(offload_stream_synchronize(h->stream));
  REFUSED(offload_stream_query(h->stream, &is_done));
  REFUSED(offload_stream_wait(h->stream, h->event));
  REFUSED(offload_stream_call(h->stream, do_nothing, NULL));
  REFUSED(offload_stream_native(h->stream, &pointer));
  REFUSED(offload_event_record(h->event, h->stream));
  REFUSED(offload_event_synchronize(h->event));
  REFUSED(offload_event_query(h->event, &is_done));
  REFUSED(offload_event_native(h->event, &pointer));

  REFUSED(offload_memory_alloc(device, BLOCK_SIZE, NULL, &pointer));
  REFUSED(offload_memory_free(device, h->block, NULL));
  REFUSED(offload_memory_copy(h->stream, h->block, &byte, 1, OFFLOAD_COPY_TO_DEVICE, 0));
  REFUSED(offload_memory_copy_now(device, h->block, &byte, 1, OFFLOAD_COPY_TO_DEVICE, 0));
  REFUSED(offload_memory_copy_peer(h->stream, h->block, device, &byte, 1));
  REFUSED(offload_memory_fill(h->stream, h->block, 1, &byte, 1));
  REFUSED(offload_memory_trim(device, 0));
  REFUSED(offload_memory_stats(device, &SIZED(offload_memory_stats_t)));

  REFUSED(offload_module_load(device, kernels, kernels_size, &module));
  REFUSED(offload_module_kernel(h->module, "count", &kernel));
  REFUSED(offload_module_global(h->module, "counter", &pointer, NULL));
  REFUSED(offload_kernel_info(h->kernel, &SIZED(offload_kernel_info_t)));
  REFUSED(launch_plain(h->stream, h->kernel));
  REFUSED(offload_kernel_run(h->kernel, &SIZED(offload_launch_t)));
  REFUSED(offload_module_unload(h->module));
}

void use_and_end(const handles_t *h) {
  OK(launch_plain(h->stream, h->kernel));
  OK(offload_event_record(h->event, h->stream));
  OK(offload_event_synchronize(h->event));
  OK(offload_memory_free(h->rig.device, h->block, NULL));
  OK(offload_module_unload(h->module));
  OK(pool_release(h->rig.streams, h->stream));
  OK(pool_release(h->rig.events, h->event));
  OK(pool_release(h->pool, h->resource));
  OK(pool_destroy(h->pool));
  OK(binary_destroy(h->binary));
  OK(profiler_detach(h->profiler));
  OK(offload_runtime_stop());
}

/* A program of ABI 1 that calls each of its functions. Like the header beside it, it never changes.
 */

#include <offload.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))
#define OK(call) CHECK((call) == OFFLOAD_OK)
#define SIZED(type, ...) ((type){.struct_size = sizeof(type), __VA_ARGS__})

static void fail(const char *what) {
  fprintf(stderr, "failed: %s: %s\n", what, offload_last_error());
  exit(1);
}

static int kernels_heard;

static int create(void *user, void **resource) { return (*resource = user) == NULL; }
static int mark(void *flag) { return (*(int *)flag)++; }
static void count_symbol(void *count, const offload_symbol_t *symbol) {
  *(int *)count += symbol->kind == OFFLOAD_SYMBOL_KERNEL;
}
static void on_record(void *user, const offload_record_t *record, void *data) {
  kernels_heard += !user && !data && strcmp(record->name, "count") == 0;
}
static int factory(offload_profiler_config_t *config) {
  config->kinds = OFFLOAD_KIND_KERNEL;
  config->on_record = on_record;
  return 0;
}

static void use_pool(void) {
  offload_pool_t pool;
  void *resource;
  offload_pool_stats_t stats = SIZED(offload_pool_stats_t, .size = 0);
  OK(pool_create(&SIZED(offload_pool_config_t, .user = &pool, .create = create, .max_size = 1),
                 &pool));
  OK(pool_acquire(pool, &resource));
  CHECK(pool_acquire_wait(pool, 0, &resource) == OFFLOAD_ERROR_TIMEOUT && resource == &pool);
  OK(pool_release(pool, resource) || pool_trim(pool, 0) || pool_stats(pool, &stats));
  CHECK(stats.acquires == 1 && stats.destroyed == 1);
  OK(pool_destroy(pool));
}

static void use_profiler(void) {
  offload_profiler_t profiler;
  offload_record_t record = SIZED(offload_record_t, .kind = OFFLOAD_KIND_KERNEL, .name = "count");
  OK(profiler_set_default(factory));
  OK(profiler_attach(&SIZED(offload_profiler_config_t, .on_record = on_record), &profiler));
  OK(profiler_device_add("plugin", &record.device) || profiler_report(&record));
  OK(profiler_begin(&record) || profiler_end(&record) || profiler_flush(0));
  CHECK(profiler_wanted(OFFLOAD_KIND_KERNEL) && profiler_now() >= record.start_ns);
  OK(profiler_device_remove(record.device) || profiler_detach(profiler));
  CHECK(kernels_heard == 4);
}

static offload_device_t use_binary(const void *bytes, size_t size) {
  offload_binary_t binary;
  offload_device_t device;
  offload_image_info_t info = SIZED(offload_image_info_t, .kind = 0);
  offload_entry_t entry = SIZED(offload_entry_t, .stride = 0);
  size_t count, best, same;
  int kernels = 0;
  OK(binary_parse(bytes, size, &binary) || binary_image_count(binary, &count));
  OK(offload_device_select(binary, &device, &best) || binary_image_info(binary, best, &info));
  OK(binary_select(binary, info.triple, info.arch, &same));
  OK(binary_image_data(binary, best, &bytes, &size));
  OK(binary_image_symbols(binary, best, count_symbol, &kernels));
  CHECK(best < count && same == best && size == info.size && kernels > 0);
  OK(binary_destroy(binary) || binary_entry_read((uint64_t[]){8, 8, 24, 0}, 32, &entry));
  CHECK(entry.stride == 32 && entry.size == 24);
  return device;
}

static void use_device(offload_device_t device, const void *bytes, size_t size) {
  offload_pool_t streams, events;
  offload_module_t module;
  offload_kernel_t kernel;
  offload_kernel_info_t limits = SIZED(offload_kernel_info_t, .reserved = 0);
  offload_memory_stats_t stats = SIZED(offload_memory_stats_t, .hits = 0);
  void *stream, *event, *counter, *block, *native;
  uint32_t value = 41;
  int calls = 0;
  bool is_done, is_reached;
  OK(offload_device_pools(device, &streams, &events) || offload_device_native(device, &native));
  OK(pool_acquire(streams, &stream) || pool_acquire(events, &event));
  OK(offload_module_load(device, bytes, size, &module));
  OK(offload_module_kernel(module, "count", &kernel) || offload_kernel_info(kernel, &limits));
  OK(offload_module_global(module, "counter", &counter, &size));
  OK(offload_memory_alloc(device, 4, &SIZED(offload_alloc_options_t, .alignment = 512), &block));
  OK(offload_memory_fill(stream, counter, size, &value, sizeof value));
  OK(offload_kernel_launch(stream, kernel, &SIZED(offload_launch_t, .grid = {1})));
  OK(offload_memory_copy_peer(stream, block, device, counter, size));
  OK(offload_memory_copy(stream, &value, block, size, OFFLOAD_COPY_TO_HOST, 0));
  OK(offload_stream_call(stream, mark, &calls) || offload_event_record(event, stream));
  OK(offload_stream_wait(stream, event) || offload_event_synchronize(event));
  OK(offload_stream_synchronize(stream) || offload_device_synchronize(device));
  OK(offload_stream_query(stream, &is_done) || offload_event_query(event, &is_reached));
  CHECK(value == 42 && calls == 1 && is_done && is_reached && kernels_heard == 5);
  OK(offload_stream_native(stream, &native) || offload_event_native(event, &native));
  OK(offload_memory_free(device, block, stream) || offload_memory_trim(device, 0));
  OK(offload_memory_stats(device, &stats) || offload_module_unload(module));
  CHECK(stats.misses == 1 && stats.bytes_cached == 0 && limits.max_threads_per_block > 0);
}

/* It reads a binary with the kernels of `offload check` from its standard input. */
int main(void) {
  static char bytes[1 << 20];
  const size_t size = fread(bytes, 1, sizeof bytes, stdin);
  CHECK(offload_version() >= OFFLOAD_VERSION && *offload_status_name(OFFLOAD_ERROR_TIMEOUT));
  use_pool();
  use_profiler();

  size_t count;
  offload_device_info_t info = SIZED(offload_device_info_t, .number = 0);
  offload_backend_info_t backend = SIZED(offload_backend_info_t, .device_count = 0);
  OK(offload_runtime_set_host_devices(2) || offload_runtime_start());
  OK(offload_device_list(NULL, 0, &count) || offload_backend_info(0, &backend));
  CHECK(offload_backend_register(&SIZED(offload_backend_t, .name = "empty")) ==
        OFFLOAD_ERROR_INVALID_ARGUMENT);
  offload_device_t device = use_binary(bytes, size);
  OK(offload_device_info(device, &info));
  CHECK(count == 2 && *backend.name && strcmp(info.backend, "host") == 0);
  use_device(device, bytes, size);
  OK(offload_runtime_stop());
  return 0;
}

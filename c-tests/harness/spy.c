#include "spy.h"

#include <dlfcn.h>

atomic_int spy_running, spy_streams, spy_events, spy_blocks, spy_modules, spy_devices;
static atomic_int uncounted;
static const offload_backend_t *example;
static spy_hook_t hook;

#define SPY_ON(member, counter, change, size, parameters, arguments)                               \
  static offload_status_t member parameters {                                                      \
    spy_running++;                                                                                 \
    const offload_status_t status =                                                                \
        (hook ? hook(#member, size) : OFFLOAD_OK) ?: example->member arguments;                    \
    (counter) += status == OFFLOAD_OK ? (change) : 0;                                              \
    spy_running--;                                                                                 \
    return status;                                                                                 \
  }
#define MAKER(member, counter, ...) SPY_ON(member, counter, 1, 0, __VA_ARGS__)
#define ENDER(member, counter, ...) SPY_ON(member, counter, -1, 0, __VA_ARGS__)
#define OTHER(member, ...) SPY_ON(member, uncounted, 0, 0, __VA_ARGS__)

MAKER(device_open, spy_devices, (void *user, uint32_t at, void **out), (user, at, out))
ENDER(device_close, spy_devices, (void *device), (device))
MAKER(stream_create, spy_streams, (void *device, void **out), (device, out))
ENDER(stream_destroy, spy_streams, (void *device, void *stream), (device, stream))
OTHER(stream_synchronize, (void *device, void *stream), (device, stream))
OTHER(stream_query, (void *device, void *stream, bool *out), (device, stream, out))
OTHER(stream_wait, (void *device, void *stream, void *event), (device, stream, event))
OTHER(stream_call, (void *device, void *stream, void (*function)(void *), void *argument),
      (device, stream, function, argument))
MAKER(event_create, spy_events, (void *device, bool is_timed, void **out), (device, is_timed, out))
ENDER(event_destroy, spy_events, (void *device, void *event), (device, event))
OTHER(event_record, (void *device, void *event, void *stream), (device, event, stream))
OTHER(event_synchronize, (void *device, void *event), (device, event))
OTHER(event_query, (void *device, void *event, bool *out), (device, event, out))
OTHER(event_elapsed, (void *device, void *start, void *end, double *out), (device, start, end, out))
SPY_ON(memory_alloc, spy_blocks, 1, size, (void *device, uint32_t kind, size_t size, void **out),
       (device, kind, size, out))
ENDER(memory_free, spy_blocks, (void *device, uint32_t kind, void *block), (device, kind, block))
OTHER(memory_copy,
      (void *device, void *stream, void *to, const void *from, size_t size, uint32_t direction),
      (device, stream, to, from, size, direction))
OTHER(memory_fill,
      (void *device, void *stream, void *to, uint32_t pattern, size_t width, size_t count),
      (device, stream, to, pattern, width, count))
MAKER(module_load, spy_modules, (void *device, const void *image, size_t size, void **out),
      (device, image, size, out))
ENDER(module_unload, spy_modules, (void *device, void *module), (device, module))
OTHER(module_kernel, (void *device, void *module, const char *name, void **out),
      (device, module, name, out))
OTHER(module_global, (void *device, void *module, const char *name, void **out, size_t *size),
      (device, module, name, out, size))
OTHER(kernel_launch, (void *device, void *stream, void *kernel, const offload_launch_t *launch),
      (device, stream, kernel, launch))

const offload_backend_t *spy_table(spy_hook_t new_hook) {
  static offload_backend_t table;
  void *library = dlopen(EXAMPLE_BACKEND, RTLD_NOW);
  CHECK(library);
  example = ((const offload_backend_t *(*)(void))dlsym(library, "offload_backend_table"))();
  hook = new_hook;
#define SET(member) .member = (member)
  table = SIZED(offload_backend_t, .name = "spy", .device_count = 1,
                .device_info = example->device_info, SET(device_open), SET(device_close),
                SET(stream_create), SET(stream_destroy), SET(stream_synchronize), SET(stream_query),
                SET(stream_wait), SET(stream_call), SET(event_create), SET(event_destroy),
                SET(event_record), SET(event_synchronize), SET(event_query), SET(event_elapsed),
                SET(memory_alloc), SET(memory_free), SET(memory_copy), SET(memory_fill),
                SET(module_load), SET(module_unload), SET(module_kernel), SET(module_global),
                SET(kernel_launch));
  return &table;
}

void start_with_spy(spy_hook_t new_hook) {
  setenv("OFFLOAD_BACKENDS", "spy,host", 1);
  setenv("TEST_BACKEND", "spy", 1);
  OK(offload_runtime_start());
  OK(offload_backend_register(spy_table(new_hook)));
}

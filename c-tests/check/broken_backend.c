/* The backend of the library SOUND_BACKEND, with the one fault that FAULT names. */

#include <offload.h>

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static offload_backend_t sound;
static const char *fault;

static bool has(const char *name) { return strcmp(fault, name) == 0; }

static offload_status_t device_info(void *user, uint32_t ordinal, offload_device_info_t *info) {
  const offload_status_t status = sound.device_info(user, ordinal, info);
  if (has("warp_exceeds_block"))
    info->warp_size = 2 * info->max_threads_per_block;
  if (has("claims_alignment"))
    info->alignment = 1 << 22;
  return status;
}

static offload_status_t stream_create(void *device, void **stream) {
  static atomic_int made;
  return has("has_few_streams") && ++made > 4 ? OFFLOAD_ERROR_DRIVER
                                              : sound.stream_create(device, stream);
}

static offload_status_t stream_synchronize(void *device, void *stream) {
  if (has("stream_wait_returns_at_once"))
    return OFFLOAD_OK;
  const offload_status_t status = sound.stream_synchronize(device, stream);
  return has("stream_error_sticks") ? OFFLOAD_ERROR_DRIVER : status;
}

static offload_status_t stream_query(void *device, void *stream, bool *is_done) {
  const offload_status_t status = sound.stream_query(device, stream, is_done);
  *is_done |= has("all_counts_as_over");
  return status;
}

static offload_status_t event_query(void *device, void *event, bool *is_done) {
  const offload_status_t status = sound.event_query(device, event, is_done);
  *is_done |= has("all_counts_as_over") || has("events_count_as_reached");
  return status;
}

static offload_status_t event_synchronize(void *device, void *event) {
  return has("event_wait_returns_at_once") ? OFFLOAD_OK : sound.event_synchronize(device, event);
}

static offload_status_t stream_wait(void *device, void *stream, void *event) {
  return has("ignores_events") ? OFFLOAD_OK : sound.stream_wait(device, stream, event);
}

static offload_status_t stream_call(void *device, void *stream, void (*function)(void *),
                                    void *argument) {
  if (has("calls_at_once"))
    function(argument);
  return has("no_host_functions") ? OFFLOAD_ERROR_UNSUPPORTED
         : has("calls_at_once") || has("drops_calls")
             ? OFFLOAD_OK
             : sound.stream_call(device, stream, function, argument);
}

static offload_status_t event_elapsed(void *device, void *start, void *end, double *ns) {
  const offload_status_t status = sound.event_elapsed(device, start, end, ns);
  *ns *= has("clock_stands") ? 0 : has("gives_microseconds") ? 1e-3 : 1;
  return has("no_times") ? OFFLOAD_ERROR_UNSUPPORTED : status;
}

static offload_status_t event_timestamps(void *device, void *event, uint64_t *start,
                                         uint64_t *end) {
  const offload_status_t status = sound.event_timestamps(device, event, start, end);
  const uint64_t divisor = has("clock_stands") ? UINT64_MAX : has("gives_microseconds") ? 1000 : 1;
  *start /= divisor, *end /= divisor;
  return has("no_times") ? OFFLOAD_ERROR_UNSUPPORTED : status;
}

static offload_status_t memory_find(void *device, const void *address,
                                    offload_memory_info_t *info) {
  return has("claims_all_memory") ? OFFLOAD_OK : OFFLOAD_ERROR_NOT_FOUND;
}

static offload_status_t memory_copy_strided(void *device, void *stream,
                                            const offload_strided_copy_t *copy) {
  return has("ignores_pitches")
             ? sound.memory_copy(device, stream, copy->to, copy->from,
                                 copy->width * copy->height * copy->depth, copy->direction)
             : OFFLOAD_ERROR_UNSUPPORTED;
}

static offload_status_t memory_alloc(void *device, uint32_t kind, size_t size, void **block) {
  if (has("no_host_memory") && kind != OFFLOAD_MEMORY_DEVICE)
    return OFFLOAD_ERROR_UNSUPPORTED;
  if (has("cannot_allocate"))
    return OFFLOAD_ERROR_DRIVER;
  const offload_status_t status = sound.memory_alloc(device, kind, size, block);
  return status && has("hides_out_of_memory") ? OFFLOAD_ERROR_DRIVER : status;
}

static void dawdle(void *unused) { usleep(50000); }

/* Work that is wrongly overtaken might by chance be over in time, unless it is held up. */
static void hold_up_if(const char *name, void *device, void *stream) {
  if (has(name))
    sound.stream_call(device, stream, dawdle, NULL);
}

static offload_status_t memory_copy(void *device, void *stream, void *to, const void *from,
                                    size_t size, uint32_t direction) {
  hold_up_if("calls_at_once", device, stream);
  size -= has("copies_short") ? size / 2 : 0;
  return has("no_copies") ? OFFLOAD_ERROR_UNSUPPORTED
                          : sound.memory_copy(device, stream, to, from, size, direction);
}

static offload_status_t memory_copy_peer(void *device, void *stream, void *to, void *from_device,
                                         const void *from, size_t size) {
  size -= has("peer_copies_short") ? size / 2 : 0;
  return has("no_peer_copies")
             ? OFFLOAD_ERROR_UNSUPPORTED
             : sound.memory_copy_peer(device, stream, to, from_device, from, size);
}

static offload_status_t memory_fill(void *device, void *stream, void *to, uint32_t pattern,
                                    size_t width, size_t count) {
  hold_up_if("ignores_events", device, stream);
  if (has("fills_bytewise"))
    count *= width, width = 1;
  return has("cannot_fill") ? OFFLOAD_ERROR_DRIVER
                            : sound.memory_fill(device, stream, to, pattern, width, count);
}

static offload_status_t module_load(void *device, const void *image, size_t size, uint32_t kind,
                                    void **module) {
  static void *first;
  if (has("shares_modules") && first)
    return *module = first, OFFLOAD_OK;
  const offload_status_t status = sound.module_load_kind
                                      ? sound.module_load_kind(device, image, size, kind, module)
                                      : sound.module_load(device, image, size, module);
  first = *module;
  return status && has("hides_bad_images") ? OFFLOAD_ERROR_DRIVER : status;
}

static offload_status_t module_unload(void *device, void *module) {
  return has("shares_modules") ? OFFLOAD_OK : sound.module_unload(device, module);
}

static offload_status_t module_kernel(void *device, void *module, const char *name, void **kernel) {
  return sound.module_kernel(device, module, has("finds_any_kernel") ? "count" : name, kernel);
}

static offload_status_t kernel_launch(void *device, void *stream, void *kernel,
                                      const offload_launch_t *launch) {
  offload_launch_t changed = *launch;
  void *arguments[5];
  uint64_t narrowed = 0;
  if (has("drops_y_and_z"))
    changed.grid[1] = changed.grid[2] = 1;
  if (has("drops_last_block") && changed.grid[0] > 1)
    changed.grid[0]--;
  if (has("narrows_arguments") && launch->argument_count == 5) {
    memcpy((void *)arguments, (const void *)launch->arguments, sizeof arguments);
    memcpy(&narrowed, arguments[4], 4);
    arguments[4] = &narrowed;
    changed.arguments = arguments;
  }
  if ((has("overstates_shared_memory") && launch->shared_memory > 4096) ||
      (has("overstates_threads") && launch->block[0] > 256))
    return OFFLOAD_ERROR_DRIVER;
  return sound.kernel_launch(device, stream, kernel, &changed);
}

const offload_backend_t *offload_backend_table(void) {
  static offload_backend_t table;
  void *library = dlopen(getenv("SOUND_BACKEND"), RTLD_NOW);
  if (!library)
    return fprintf(stderr, "%s\n", dlerror()), NULL;
  fault = getenv("FAULT") ?: "";
  table = sound = *((const offload_backend_t *(*)(void))dlsym(library, "offload_backend_table"))();
  table.name = "broken";
  table.device_count = has("no_device") ? 0 : sound.device_count;
#define WRAP(member) table.member = sound.member ? (member) : NULL
  WRAP(device_info), WRAP(stream_create), WRAP(stream_synchronize), WRAP(stream_query);
  WRAP(stream_wait), WRAP(stream_call), WRAP(event_query), WRAP(event_synchronize);
  WRAP(event_elapsed), WRAP(memory_alloc), WRAP(memory_copy), WRAP(memory_copy_peer);
  WRAP(memory_fill), WRAP(event_timestamps), WRAP(module_unload), WRAP(module_kernel);
  WRAP(kernel_launch);
  table.module_load_kind = module_load;
  table.memory_find = memory_find;
  table.memory_copy_strided = memory_copy_strided;
  return &table;
}

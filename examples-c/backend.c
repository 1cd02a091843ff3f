/* A whole backend in C: a "device" that is the host's memory, whose work is done by the time that
 * it is queued. The library adds the checks, the pools, the memory cache and the profiling.
 *
 * A program calls offload_backend_register(offload_backend_table()). To try it:
 *     offload check --backend libexample_backend.so */

#define _GNU_SOURCE
#include <offload.h>

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { MAX_ARGUMENTS = 6 };

static _Thread_local const char *why;

static offload_status_t fail(offload_status_t status, const char *reason) {
  why = reason;
  return status;
}

static const char *last_error(void *user) { return why; }

static offload_status_t give(void **out, void *made) {
  *out = made;
  return made ? OFFLOAD_OK : fail(OFFLOAD_ERROR_OUT_OF_MEMORY, "malloc failed");
}

static offload_status_t device_info(void *user, uint32_t ordinal, offload_device_info_t *info) {
  info->name = "example device";
#ifdef __aarch64__
  info->triple = "aarch64-unknown-linux-gnu";
#else
  info->triple = "x86_64-unknown-linux-gnu";
#endif
  return OFFLOAD_OK;
}

/* Devices and streams have no state, and there is never anything to wait for. */

static offload_status_t device_open(void *user, uint32_t ordinal, void **device) {
  return OFFLOAD_OK;
}
static offload_status_t device_close(void *device) { return OFFLOAD_OK; }
static offload_status_t stream_create(void *device, void **stream) { return OFFLOAD_OK; }
static offload_status_t do_nothing(void *device, void *object) { return OFFLOAD_OK; }
static offload_status_t stream_wait(void *device, void *stream, void *event) { return OFFLOAD_OK; }

static offload_status_t query(void *device, void *object, bool *is_done) {
  *is_done = true;
  return OFFLOAD_OK;
}

static offload_status_t stream_call(void *device, void *stream, void (*function)(void *),
                                    void *argument) {
  function(argument);
  return OFFLOAD_OK;
}

/* An event is the time at which it was recorded. */

static offload_status_t event_create(void *device, bool is_timed, void **event) {
  return give(event, calloc(1, sizeof(struct timespec)));
}

static offload_status_t event_destroy(void *device, void *event) {
  free(event);
  return OFFLOAD_OK;
}

static offload_status_t event_record(void *device, void *event, void *stream) {
  clock_gettime(CLOCK_MONOTONIC_RAW, event);
  return OFFLOAD_OK;
}

static offload_status_t event_elapsed(void *device, void *start, void *end, double *ns) {
  const struct timespec *from = start, *to = end;
  *ns = (double)(to->tv_sec - from->tv_sec) * 1e9 + (double)(to->tv_nsec - from->tv_nsec);
  return OFFLOAD_OK;
}

static offload_status_t memory_alloc(void *device, uint32_t kind, size_t size, void **block) {
  return give(block, malloc(size));
}

static offload_status_t memory_free(void *device, uint32_t kind, void *block) {
  free(block);
  return OFFLOAD_OK;
}

static offload_status_t memory_copy(void *device, void *stream, void *to, const void *from,
                                    size_t size, uint32_t direction) {
  memcpy(to, from, size);
  return OFFLOAD_OK;
}

/* The device can reach all memory, so there is nothing to do. */
static offload_status_t memory_pin(void *device, void *start, size_t size) { return OFFLOAD_OK; }

static offload_status_t memory_fill(void *device, void *stream, void *to, uint32_t pattern,
                                    size_t pattern_size, size_t count) {
  for (size_t i = 0; i < count; i++)
    memcpy((char *)to + i * pattern_size, &pattern, pattern_size);
  return OFFLOAD_OK;
}

/* A module is a shared object. The loader knows it by its file's path, so the file stays open. */

typedef struct {
  int file;
  void *library;
} module_t;

static offload_status_t module_unload(void *device, void *module) {
  module_t *own = module;
  if (own->library)
    dlclose(own->library);
  close(own->file);
  free(own);
  return OFFLOAD_OK;
}

static offload_status_t module_load(void *device, const void *image, size_t size, void **module) {
  module_t *own = calloc(1, sizeof *own);
  if (!own)
    return give(module, NULL);
  char path[32];
  own->file = memfd_create("image", MFD_CLOEXEC);
  snprintf(path, sizeof path, "/proc/self/fd/%d", own->file);
  if (own->file >= 0 && write(own->file, image, size) == (ssize_t)size)
    own->library = dlopen(path, RTLD_NOW);
  if (own->library)
    return give(module, own);
  module_unload(device, own);
  return fail(OFFLOAD_ERROR_INVALID_BINARY, "the image does not load");
}

static offload_status_t module_global(void *device, void *module, const char *name, void **address,
                                      size_t *size) {
  void *library = ((module_t *)module)->library, *own_map, *found_map, *symbol;
  Dl_info found;
  *address = dlsym(library, name);
  /* dlsym also looks in the libraries that the image needs. */
  if (!*address || dlinfo(library, RTLD_DI_LINKMAP, (void *)&own_map) != 0 ||
      !dladdr1(*address, &found, &found_map, RTLD_DL_LINKMAP) || found_map != own_map ||
      !dladdr1(*address, &found, &symbol, RTLD_DL_SYMENT))
    return fail(OFFLOAD_ERROR_NOT_FOUND, "the image has no such symbol");
  *size = ((ElfW(Sym) *)symbol)->st_size;
  return OFFLOAD_OK;
}

static offload_status_t module_kernel(void *device, void *module, const char *name, void **kernel) {
  size_t size;
  return module_global(device, module, name, kernel, &size);
}

static offload_status_t kernel_launch(void *device, void *stream, void *kernel,
                                      const offload_launch_t *launch) {
  uintptr_t words[MAX_ARGUMENTS] = {0};
  for (uint32_t i = 0; i < launch->argument_count; i++) {
    const size_t size = launch->argument_sizes ? launch->argument_sizes[i] : sizeof *words;
    if (i >= MAX_ARGUMENTS || size > sizeof *words)
      return fail(OFFLOAD_ERROR_UNSUPPORTED, "a kernel takes up to six pointer-sized arguments");
    memcpy(&words[i], launch->arguments[i], size);
  }
  ((void (*)(uintptr_t, ...))kernel)(words[0], words[1], words[2], words[3], words[4], words[5]);
  return OFFLOAD_OK;
}

const offload_backend_t *offload_backend_table(void) {
  static const offload_backend_t table = {
      .struct_size = sizeof table,
      .name = "example",
      .device_count = 1,
      .last_error = last_error,
      .device_info = device_info,
      .device_open = device_open,
      .device_close = device_close,
      .stream_create = stream_create,
      .stream_destroy = do_nothing,
      .stream_synchronize = do_nothing,
      .stream_query = query,
      .stream_wait = stream_wait,
      .stream_call = stream_call,
      .event_create = event_create,
      .event_destroy = event_destroy,
      .event_record = event_record,
      .event_synchronize = do_nothing,
      .event_query = query,
      .event_elapsed = event_elapsed,
      .memory_alloc = memory_alloc,
      .memory_free = memory_free,
      .memory_copy = memory_copy,
      .memory_fill = memory_fill,
      .module_load = module_load,
      .module_unload = module_unload,
      .module_kernel = module_kernel,
      .module_global = module_global,
      .kernel_launch = kernel_launch,
      .memory_pin = memory_pin,
      .memory_unpin = do_nothing,
  };
  return &table;
}

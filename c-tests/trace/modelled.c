/* The device is the example backend. Its work is still done as it is queued, but each stream keeps
 * the time at which that work would end. Only waits, allocations and `spend` move the clock on. */

#define _GNU_SOURCE
#include "modelled.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { NS_PER_US = 1000, NS_PER_S = 1000000000, SMALL_COPY_BYTES = 1024 };

/* The clock starts after ten years, later than the system's. The library's timeouts are measured
 * from this clock, and would otherwise be over at once. */
static _Atomic uint64_t now_ns = 10ULL * 365 * 24 * 3600 * NS_PER_S;

/* This stands in for the C library's function, in our library too. The main thread's readings take
 * 1 ns each, which keeps its records in order. The writer's thread leaves the clock alone. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
int clock_gettime(clockid_t clock, struct timespec *time) {
  if (clock != CLOCK_MONOTONIC)
    return (int)syscall(SYS_clock_gettime, clock, time);
  const uint64_t ns = now_ns += gettid() == getpid();
  *time = (struct timespec){.tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S)};
  return 0;
}

void spend(unsigned long microseconds) { now_ns += microseconds * NS_PER_US; }

/* A stream or an event is the time at which its work ends. */

static uint64_t end_of(const void *object) {
  const uint64_t end = *(const uint64_t *)object;
  return end > now_ns ? end : now_ns;
}

static void queue(void *stream, uint64_t microseconds) {
  *(uint64_t *)stream = end_of(stream) + (microseconds * NS_PER_US);
}

static offload_status_t create(void *device, void **object) {
  *object = calloc(1, sizeof(uint64_t));
  return *object ? OFFLOAD_OK : OFFLOAD_ERROR_OUT_OF_MEMORY;
}

static offload_status_t event_create(void *device, bool is_timed, void **event) {
  return create(device, event);
}

static offload_status_t destroy(void *device, void *object) {
  free(object);
  return OFFLOAD_OK;
}

static offload_status_t synchronize(void *device, void *object) {
  now_ns = end_of(object);
  return OFFLOAD_OK;
}

static offload_status_t query(void *device, void *object, bool *is_done) {
  *is_done = end_of(object) == now_ns;
  return OFFLOAD_OK;
}

static offload_status_t event_record(void *device, void *event, void *stream) {
  *(uint64_t *)event = end_of(stream);
  return OFFLOAD_OK;
}

static offload_status_t event_elapsed(void *device, void *start, void *end, double *ns) {
  *ns = (double)(int64_t)(*(uint64_t *)end - *(uint64_t *)start);
  return OFFLOAD_OK;
}

static offload_status_t memory_alloc(void *device, uint32_t kind, size_t size, void **block) {
  spend(ALLOC_US);
  return offload_backend_table()->memory_alloc(device, kind, size, block);
}

static offload_status_t memory_copy(void *device, void *stream, void *to, const void *from,
                                    size_t size, uint32_t direction) {
  queue(stream, size <= SMALL_COPY_BYTES ? SMALL_COPY_US : COPY_US);
  return offload_backend_table()->memory_copy(device, stream, to, from, size, direction);
}

static offload_status_t kernel_launch(void *device, void *stream, void *kernel,
                                      const offload_launch_t *launch) {
  queue(stream, *(const unsigned long *)launch->arguments[1]);
  return offload_backend_table()->kernel_launch(device, stream, kernel, launch);
}

offload_status_t start_modelled_device(void) {
  static offload_backend_t backend;
  backend = *offload_backend_table();
  backend.stream_create = create;
  backend.event_create = event_create;
  backend.stream_destroy = backend.event_destroy = destroy;
  backend.stream_synchronize = backend.event_synchronize = synchronize;
  backend.stream_query = backend.event_query = query;
  backend.event_record = event_record;
  backend.event_elapsed = event_elapsed;
  backend.memory_alloc = memory_alloc;
  backend.memory_copy = memory_copy;
  backend.kernel_launch = kernel_launch;
  /* The library would otherwise read the processor's counter. */
  setenv("OFFLOAD_SYSTEM_CLOCK", "1", 1);
  setenv("OFFLOAD_BACKENDS", "-cuda,-hip,-host", 1);
  /* Each allocation then reaches the device. */
  setenv("OFFLOAD_CACHE_BUDGET", "0", 1);
  const offload_status_t status = offload_runtime_start();
  return status ? status : offload_backend_register(&backend);
}

#include "devices.h"

#include "../../plugins/libomptarget/ompt_marker.h"
#include "client.h"
#include "cuda_times.h"
#include "kernel_names.h"
#include "trace_times.h"
#include "warning.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

static _Atomic(device_t *) devices;
static _Atomic(lookup_t) runtime_lookup;

device_t *device_find(int number) {
  for (device_t *device = devices; device; device = device->next)
    if (device->number == number && device->is_live)
      return device->reporter == REPORTED_BY_RUNTIME ? NULL : device;
  return NULL;
}

bool devices_were_seen(void) { return devices != NULL; }

static bool starts_with(const char *text, const char *start) {
  return text && strncmp(text, start, strlen(start)) == 0;
}

/* Gives the number of its processors, if that is known. */
static int introduce(device_t *device, const char *type) {
  const bool is_gpu = starts_with(type, "sm_") || starts_with(type, "gfx");
  device->is_gpu = is_gpu;
  offload_device_info_t info = {.struct_size = sizeof info};
  if (device->reporter != REPORTED_HERE)
    return is_gpu ? 0 : get_nprocs();
  if (starts_with(type, "sm_"))
    device->timed = cuda_times_open();
  if (device->timed && offload_device_info(device->timed, &info) == OFFLOAD_OK) {
    device->profiler_number = info.number;
    return (int)info.compute_units;
  }
  char name[128];
  snprintf(name, sizeof name, "OpenMP device %d (%s)", device->number, type ? type : "unknown");
  profiler_device_add(name, &device->profiler_number);
  if (is_gpu)
    note_in_trace(
        "a GPU's kernels and copies were timed on the host, so their times are only those "
        "of queueing them; `offload run --trace` gives the device's own");
  return is_gpu ? 0 : get_nprocs();
}

/* libomptarget closes its devices with its last library, and opens them again for the next. */
static device_t *open_device(int number, const char *type, reporter_t reporter) {
  device_t *device = devices;
  while (device && device->number != number)
    device = device->next;
  if (device) {
    trace_reopen(&device->trace);
    device->is_live = true;
    return device;
  }
  device = malloc(sizeof *device);
  if (!device)
    return NULL;
  *device = (device_t){.number = number, .is_live = true, .reporter = reporter};
  const int processors = introduce(device, type);
  const bool has_device_times = reporter == REPORTED_BY_PLUGIN || device->timed;
  trace_initialize(&device->trace, number, processors,
                   has_device_times ? trace_times_listen : NULL);
  device->next = devices;
  while (!atomic_compare_exchange_weak(&devices, &device->next, device))
    continue;
  return device;
}

static void close_device(device_t *device) {
  if (atomic_exchange(&device->is_live, false))
    trace_close(&device->trace);
}

void devices_retire(void) {
  for (device_t *device = devices; device; device = device->next) {
    close_device(device);
    if (device->reporter == REPORTED_HERE && !device->timed)
      profiler_device_remove(device->profiler_number);
  }
}

static function_t device_lookup(const char *name) {
  const function_t ours = trace_lookup(name);
  const lookup_t runtime = runtime_lookup;
  return ours || !runtime ? ours : runtime(name);
}

void on_device_initialize(int number, const char *type, void *handle, lookup_t lookup,
                          const char *documentation) {
  const reporter_t reporter = starts_with(documentation, OFFLOAD_OMPT_MARKER) ? REPORTED_BY_PLUGIN
                              : starts_with(documentation, OFFLOAD_OMPT_RUNTIME_MARKER)
                                  ? REPORTED_BY_RUNTIME
                                  : REPORTED_HERE;
  device_t *device = open_device(number, type, reporter);
  runtime_lookup = lookup;
  on_device_initialize_t *client = CLIENT_CALLBACK(on_device_initialize_t, EVENT_DEVICE_INITIALIZE);
  if (client && device && reporter != REPORTED_BY_RUNTIME)
    client(number, type, &device->trace, device_lookup, documentation);
  else if (client)
    client(number, type, handle, lookup, documentation);
}

void on_device_finalize(int number) {
  device_t *device = device_find(number);
  if (device)
    close_device(device);
  on_device_finalize_t *client = CLIENT_CALLBACK(on_device_finalize_t, EVENT_DEVICE_FINALIZE);
  if (client)
    client(number);
}

void on_device_load(int number, const char *file, int64_t offset, void *address_in_file,
                    size_t size, void *host_address, void *device_address, uint64_t module) {
  /* The image may be that of a library which lies where a closed one did. */
  kernel_names_expire();
  const device_t *device = device_find(number);
  if (device && device->reporter == REPORTED_HERE)
    profiler_report(&(offload_record_t){.struct_size = sizeof(offload_record_t),
                                        .kind = OFFLOAD_KIND_LOAD,
                                        .device = device->profiler_number,
                                        .address = host_address,
                                        .size = size});
  on_device_load_t *client = CLIENT_CALLBACK(on_device_load_t, EVENT_DEVICE_LOAD);
  if (client)
    client(number, file, offset, address_in_file, size, host_address, device_address, module);
}

#include "devices.h"

#include "../libomptarget/ompt_marker.h"
#include "client.h"
#include "kernel_names.h"

#include <offload.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Atomic(device_t *) devices;
static _Atomic(lookup_t) runtime_lookup;

device_t *device_find(int number) {
  for (device_t *device = devices; device; device = device->next)
    if (device->number == number && device->is_live)
      return device;
  return NULL;
}

bool devices_were_seen(void) { return devices != NULL; }

static device_t *add_device(int number, const char *type, bool is_ours) {
  device_t *device = malloc(sizeof *device);
  if (!device)
    return NULL;
  *device = (device_t){.number = number, .is_live = true, .is_ours = is_ours};
  trace_initialize(&device->trace, number, is_ours);
  if (!is_ours) {
    char name[128];
    snprintf(name, sizeof name, "OpenMP device %d (%s)", number, type ? type : "unknown");
    profiler_device_add(name, &device->profiler_number);
  }
  device->next = devices;
  while (!atomic_compare_exchange_weak(&devices, &device->next, device))
    continue;
  return device;
}

static void retire(device_t *device) {
  if (!atomic_exchange(&device->is_live, false))
    return;
  trace_close(&device->trace);
  if (!device->is_ours)
    profiler_device_remove(device->profiler_number);
}

void devices_retire(void) {
  for (device_t *device = devices; device; device = device->next)
    retire(device);
}

static function_t device_lookup(const char *name) {
  const function_t ours = trace_lookup(name);
  const lookup_t runtime = runtime_lookup;
  return ours || !runtime ? ours : runtime(name);
}

void on_device_initialize(int number, const char *type, void *handle, lookup_t lookup,
                          const char *documentation) {
  const bool is_ours = documentation && strcmp(documentation, OFFLOAD_OMPT_MARKER) == 0;
  device_t *device = add_device(number, type, is_ours);
  runtime_lookup = lookup;
  on_device_initialize_t *client = CLIENT_CALLBACK(on_device_initialize_t, EVENT_DEVICE_INITIALIZE);
  if (client && device)
    client(number, type, &device->trace, device_lookup, documentation);
  else if (client)
    client(number, type, handle, lookup, documentation);
}

void on_device_finalize(int number) {
  device_t *device = device_find(number);
  if (device)
    retire(device);
  on_device_finalize_t *client = CLIENT_CALLBACK(on_device_finalize_t, EVENT_DEVICE_FINALIZE);
  if (client)
    client(number);
}

void on_device_load(int number, const char *file, int64_t offset, void *address_in_file,
                    size_t size, void *host_address, void *device_address, uint64_t module) {
  /* The image may be that of a library which lies where a closed one did. */
  kernel_names_expire();
  const device_t *device = device_find(number);
  if (device && !device->is_ours)
    profiler_report(&(offload_record_t){.struct_size = sizeof(offload_record_t),
                                        .kind = OFFLOAD_KIND_LOAD,
                                        .device = device->profiler_number,
                                        .address = host_address,
                                        .size = size});
  on_device_load_t *client = CLIENT_CALLBACK(on_device_load_t, EVENT_DEVICE_LOAD);
  if (client)
    client(number, file, offset, address_in_file, size, host_address, device_address, module);
}

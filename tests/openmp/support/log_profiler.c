/* A profiler for OFFLOAD_PROFILER that prints a line for each record. */

#include <offload.h>

#include <inttypes.h>
#include <stdio.h>

static const char *label_of(const offload_record_t *record) {
  static const char *const directions[] = {"", "to-device", "to-host", "on-device", "peer"};
  switch (record->kind) {
  case OFFLOAD_KIND_DEVICE_INIT:
    return "device";
  case OFFLOAD_KIND_LOAD:
    return "load";
  case OFFLOAD_KIND_UNLOAD:
    return "unload";
  case OFFLOAD_KIND_ALLOC:
    return "alloc";
  case OFFLOAD_KIND_FREE:
    return "free";
  case OFFLOAD_KIND_KERNEL:
    return "kernel";
  case OFFLOAD_KIND_TRANSFER:
    return directions[record->direction];
  default:
    return NULL;
  }
}

static void print(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)data;
  const char *label = label_of(record);
  if (label)
    printf("profiler %s size=%" PRIu64 " device=%d status=%d timing=%s thread=%u span=%" PRIu64
           "-%" PRIu64 " name=%s\n",
           label, record->size, record->device, record->status,
           record->timing == OFFLOAD_TIMING_DEVICE ? "device" : "host", record->thread,
           record->start_ns, record->end_ns, record->name);
}

int offload_default_profiler(offload_profiler_config_t *config) {
  config->struct_size = sizeof *config;
  config->on_record = print;
  return 0;
}

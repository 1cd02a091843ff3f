/* A runtime with a default profiler of its own. Its version script hides all but one function. */

#include <offload.h>

static int heard;

static void count(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
  heard++;
}

static int factory(offload_profiler_config_t *config) {
  config->on_record = count;
  return 0;
}
OFFLOAD_DEFAULT_PROFILER(factory);

int report_and_count(void) {
  profiler_report(
      &(offload_record_t){.struct_size = sizeof(offload_record_t), .kind = OFFLOAD_KIND_KERNEL});
  return heard;
}

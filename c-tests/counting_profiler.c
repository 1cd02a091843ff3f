/* A profiler library, for OFFLOAD_PROFILER to name. */

#include <offload.h>

int records_counted;

static void count(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
  records_counted++;
}

int offload_default_profiler(offload_profiler_config_t *config) {
  config->on_record = count;
  return 0;
}

/* A profiler for OFFLOAD_PROFILER that prints a line whenever a stream is out of its pool. Unless
 * ALSO_KERNELS is set, it wants no work timed, and so has no say in which work takes a stream. */

#include <offload.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)data;
  if (strcmp(record->name, "streams") == 0 && record->size > 0)
    puts("a stream is out");
}

int offload_default_profiler(offload_profiler_config_t *config) {
  const uint32_t kinds = OFFLOAD_KIND_POOL | (getenv("ALSO_KERNELS") ? OFFLOAD_KIND_KERNEL : 0);
  *config = (offload_profiler_config_t){
      .struct_size = sizeof *config, .kinds = kinds, .on_record = print};
  return 0;
}

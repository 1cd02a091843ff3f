/* A profiler for OFFLOAD_PROFILER that prints a line whenever a stream is out of its pool. It wants
 * no kernel or copy, and so makes none of them borrow one. */

#include <offload.h>

#include <stdio.h>
#include <string.h>

static void print(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)data;
  if (strcmp(record->name, "streams") == 0 && record->size > 0)
    puts("a stream is out");
}

int offload_default_profiler(offload_profiler_config_t *config) {
  *config = (offload_profiler_config_t){
      .struct_size = sizeof *config, .kinds = OFFLOAD_KIND_POOL, .on_record = print};
  return 0;
}

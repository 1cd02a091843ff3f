/* A profiler for programs whose output must not change. For each image that is loaded, it adds
 * the program's name to the file LOAD_LOG. */

#define _GNU_SOURCE
#include <offload.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static void note(void *path, const offload_record_t *record, void *data) {
  (void)record, (void)data;
  FILE *log = fopen(path, "ae");
  if (log) {
    fprintf(log, "%s\n", program_invocation_name);
    fclose(log);
  }
}

int offload_default_profiler(offload_profiler_config_t *config) {
  *config = (offload_profiler_config_t){.struct_size = sizeof *config,
                                        .user = getenv("LOAD_LOG"),
                                        .kinds = OFFLOAD_KIND_LOAD,
                                        .on_record = note};
  return config->user == NULL;
}

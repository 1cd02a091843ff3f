/* Where a region stands in the program's source, and what its variables are called. */

#pragma once

#include "preload.h"

#include <offload.h>

typedef struct {
  /* All zeros if the compiler's call was not seen. */
  construct_t construct;
  offload_location_t location;
  /* The location's strings. Longer ones are cut. */
  char place[1024], variable[256];
} source_t;

/* From now on the compiler's calls are seen. */
void sources_listen(const preload_t *preload);

/* For the construct that this thread has just met. */
void source_read(source_t *source, const void *call_site);

/* Its location, with the variable that holds these bytes of the host's, if it has one. That holds
 * until the next call. */
const offload_location_t *source_of(source_t *source, const void *host_data, size_t size);

/* A plugin as a runtime sees it. plugin.c is built over each of the two libraries. */

#pragma once

#include <offload.h>

typedef struct {
  /* It borrows a resource from the runtime's pool, if it is given one. */
  offload_status_t (*start)(offload_pool_t runtimes_pool);
  offload_status_t (*work)(void);
  /* It gives that resource back, and says how that went. */
  offload_status_t (*give_back)(void);
  offload_status_t (*stop)(void);
  /* How many fills its profiler has heard of, whoever made them. */
  const int *fills_heard;
} plugin_t;

/* Between liboffload_preload.so, which sees the compiler's calls, and the tool. */

#pragma once

#include "ompt_abi.h"

/* What the compiler passed for one construct. */
typedef struct {
  const void *call_site;
  /* `;file;function;line;column;;`, or null. */
  const char *place;
  /* The key of its kernel among the offload entries, or null. */
  const void *kernel;
  /* The list items. Each name is `;expression;file;line;column;;`, and without -g there are none.
   */
  uint32_t count;
  const char *const *starts;
  const int64_t *sizes;
  const char *const *names;
} construct_t;

typedef struct {
  /* The tool that the runtime would have started without us, if any. */
  start_tool_t *next_tool;
  /* The last construct that this thread met. Its arrays may be gone once it is over. */
  const construct_t *(*last_construct)(void);
} preload_t;

typedef tool_t *start_preloaded_t(const preload_t *preload, unsigned omp_version,
                                  const char *runtime_version);

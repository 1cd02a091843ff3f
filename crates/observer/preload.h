/* Between liboffload_preload.so, which sees the compiler's calls, and the tool. */

#pragma once

#include <stdint.h>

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
  /* Not 0 with a `nowait` clause, which libomptarget does not tell its tools. */
  uint32_t is_nowait;
} construct_t;

typedef void *start_tool_t(unsigned omp_version, const char *runtime_version);

/* Starts our tool. `next` is the one that the runtime would have started without us, if any. */
typedef void *offload_ompt_start_t(start_tool_t *next, unsigned omp_version,
                                   const char *runtime_version);

/* Puts our tool ahead of any other. `last` gives the last construct that the calling thread met,
 * whose arrays may be gone once it is over. */
typedef void offload_ompt_prepare_t(construct_t (*last)(void));

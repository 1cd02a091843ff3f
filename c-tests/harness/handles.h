/* One live handle of each kind, and every call that takes one. */

#pragma once

#include "device.h"

typedef struct {
  rig_t rig;
  offload_pool_t pool;
  offload_profiler_t profiler;
  offload_binary_t binary;
  offload_module_t module;
  offload_kernel_t kernel;
  void *resource, *stream, *event, *block;
} handles_t;

/* Starts the runtime. Each pool and the cache are left warm, so that a fast path would be taken. */
handles_t make_handles(void);
/* Each call must give `status` for these handles. */
void check_refused(const handles_t *handles, offload_status_t status);
/* Uses each, which must work, and then ends them all. */
void use_and_end(const handles_t *handles);

/* These three, as one copy of the library has them. */
typedef struct {
  handles_t (*make)(void);
  void (*check_refused)(const handles_t *handles, offload_status_t status);
  void (*use_and_end)(const handles_t *handles);
} handles_api_t;

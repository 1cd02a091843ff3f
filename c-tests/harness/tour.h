/* A tour makes each kind of call once, from a start to a stop, and checks its data on the way. A
 * test can take it a step at a time, to do something at every point. */

#pragma once

#include "device.h"

typedef struct {
  /* The backend to use. If it is null, the first device is, which must be of TEST_BACKEND. */
  const char *backend;
  /* The tour makes no start or stop: somebody else has started the runtime. */
  bool borrows_runtime;
  /* If set, it runs in each callback of the tour's pool and profiler. */
  void (*in_callback)(const char *name);

  /* The next step's number, and the text of the last. */
  int step;
  const char *call;
  bool is_over;

  rig_t rig;
  offload_pool_t pool;
  offload_profiler_t profiler;
  offload_binary_t binary;
  offload_module_t module;
  offload_kernel_t kernel;
  void *resource, *stream, *other, *event, *block, *pinned, *global;
  unsigned char copied[256];
  uint32_t counter;
  _Atomic uintptr_t made;
} tour_t;

offload_status_t take_step(tour_t *tour);
/* Takes steps up to the first that fails. */
offload_status_t try_tour(tour_t *tour);
/* Takes the steps that are left, which must succeed. */
void finish_tour(tour_t *tour);
/* A whole tour of the first device. */
void take_tour(void);
/* A whole tour of the host. */
void take_host_tour(void);

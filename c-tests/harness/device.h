/* An open device, with the kernels of `offload check` at hand. */

#pragma once

#include "test.h"

typedef struct {
  offload_device_t device;
  offload_device_info_t info;
  offload_pool_t streams, events;
} rig_t;

/* Starts the runtime, and opens the device at `index`. If TEST_BACKEND is set, it must be of that
 * backend, so that the host cannot stand in unnoticed. */
rig_t open_device(size_t index);
offload_stream_t take_stream(const rig_t *rig);
offload_event_t take_event(const rig_t *rig);
offload_module_t load_kernels(const rig_t *rig);
offload_kernel_t find_kernel(offload_module_t module, const char *name);
/* Device memory, for use on `stream` if that is not null. */
void *allocate(const rig_t *rig, size_t size, offload_stream_t stream);
offload_memory_stats_t memory_stats(const rig_t *rig);
offload_pool_stats_t stats_of(offload_pool_t pool);

/* Queues a kernel that has no arguments. */
offload_status_t launch_plain(offload_stream_t stream, offload_kernel_t kernel);
/* Runs SAXPY from allocation to release. It gives the first error, and cleans up as far as it can;
 * if there is none, it checks the numbers. */
offload_status_t try_saxpy(const rig_t *rig, offload_kernel_t saxpy, float a);

/* Holds a stream up until it is opened. */
typedef struct {
  _Atomic bool is_open;
} gate_t;
void hold(offload_stream_t stream, gate_t *gate);

/* Device times beneath LLVM's own CUDA plugin: the library adopts its streams, and times its work.
 */

#pragma once

#include <offload.h>

typedef struct {
  offload_device_t device;
  offload_record_t *record;
  /* The library has the record now. */
  bool is_taken;
} cuda_expected_t;

/* The library's device for the one that LLVM's plugin has just opened on this thread; null if our
 * libcuda.so is not beneath it. */
offload_device_t cuda_times_open(void);

/* The plugin is about to queue this work on this thread; null when it has returned. */
void cuda_times_expect(cuda_expected_t *work);

/* Between our libcuda.so, which LLVM's CUDA plugin opens in place of the driver, and the tool. */

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A launch or copy that is about to be queued. */
typedef struct cuda_work {
  void *stream;
  /* A copy has a grid of zeros. */
  uint32_t grid[3], block[3];
  /* Bytes that are copied, or of dynamic shared memory. */
  size_t size;
  /* Makes the driver's call, and sets `result` and `is_queued`. */
  void (*queue)(struct cuda_work *work);
  uintptr_t arguments[3];
  int result;
  bool is_queued;
} cuda_work_t;

typedef struct {
  /* It may queue the work; if it does not, the shim does. */
  void (*on_work)(cuda_work_t *work);
  /* The driver has said that the stream's work is over, or has failed. */
  void (*on_idle)(void *stream);
  void (*on_destroy)(void *stream);
} cuda_hooks_t;

typedef void cuda_set_hooks_t(const cuda_hooks_t *hooks);

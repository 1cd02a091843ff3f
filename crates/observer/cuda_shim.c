/* A libcuda.so that needs the real libcuda.so.1, so the loader finds there each function that is
 * not here. These few pass through the tool's hooks, and give the driver's own results. */

#include "cuda_shim.h"

#include <dlfcn.h>
#include <stdatomic.h>

// NOLINTBEGIN(performance-no-int-to-ptr): the driver's addresses are numbers

#define EXPORT __attribute__((visibility("default")))

enum { NOT_READY = 600 };

static _Atomic(const cuda_hooks_t *) hooks;

EXPORT void offload_cuda_set_hooks(const cuda_hooks_t *given) { hooks = given; }

/* Every driver that has the v2 interface has each of these. */
#define DRIVERS(name)                                                                              \
  ({                                                                                               \
    static _Atomic(void *) known;                                                                  \
    (__typeof__(&(name)))(known ?: (known = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), #name)));     \
  })

static int submit(cuda_work_t work) {
  const cuda_hooks_t *own = hooks;
  if (own)
    own->on_work(&work);
  if (!work.is_queued)
    work.queue(&work);
  return work.result;
}

static void finish(cuda_work_t *work, int result) {
  work->result = result;
  work->is_queued = true;
}

EXPORT int cuLaunchKernel(void *kernel, uint32_t grid_x, uint32_t grid_y, uint32_t grid_z,
                          uint32_t block_x, uint32_t block_y, uint32_t block_z, uint32_t shared,
                          void *stream, void *arguments, void *extra);

static void queue_launch(cuda_work_t *work) {
  const uint32_t *grid = work->grid, *block = work->block;
  finish(work,
         DRIVERS(cuLaunchKernel)((void *)work->arguments[0], grid[0], grid[1], grid[2], block[0],
                                 block[1], block[2], (uint32_t)work->size, work->stream,
                                 (void *)work->arguments[1], (void *)work->arguments[2]));
}

int cuLaunchKernel(void *kernel, uint32_t grid_x, uint32_t grid_y, uint32_t grid_z,
                   uint32_t block_x, uint32_t block_y, uint32_t block_z, uint32_t shared,
                   void *stream, void *arguments, void *extra) {
  return submit(
      (cuda_work_t){.stream = stream,
                    .grid = {grid_x, grid_y, grid_z},
                    .block = {block_x, block_y, block_z},
                    .size = shared,
                    .queue = queue_launch,
                    .arguments = {(uintptr_t)kernel, (uintptr_t)arguments, (uintptr_t)extra}});
}

#define COPY(name)                                                                                 \
  EXPORT int name(uintptr_t to, uintptr_t from, size_t size, void *stream);                        \
  static void queue_##name(cuda_work_t *work) {                                                    \
    finish(work, DRIVERS(name)(work->arguments[0], work->arguments[1], work->size, work->stream)); \
  }                                                                                                \
  int name(uintptr_t to, uintptr_t from, size_t size, void *stream) {                              \
    return submit((cuda_work_t){                                                                   \
        .stream = stream, .size = size, .queue = queue_##name, .arguments = {to, from}});          \
  }

COPY(cuMemcpyHtoDAsync_v2)
COPY(cuMemcpyDtoHAsync_v2)
COPY(cuMemcpyDtoDAsync_v2)

static int note_answer(void *stream, int result) {
  const cuda_hooks_t *own = hooks;
  if (own && result != NOT_READY)
    own->on_idle(stream);
  return result;
}

EXPORT int cuStreamSynchronize(void *stream) {
  return note_answer(stream, DRIVERS(cuStreamSynchronize)(stream));
}

EXPORT int cuStreamQuery(void *stream) {
  return note_answer(stream, DRIVERS(cuStreamQuery)(stream));
}

EXPORT int cuStreamDestroy_v2(void *stream) {
  const cuda_hooks_t *own = hooks;
  if (own)
    own->on_destroy(stream);
  return DRIVERS(cuStreamDestroy_v2)(stream);
}

// NOLINTEND(performance-no-int-to-ptr)

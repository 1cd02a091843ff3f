/* LLVM's liboffload, doing the works of devices.c on its first GPU. */

#include "measure.h"

/* The header below uses bool without asking for it. */
#include <stdbool.h>

#include <OffloadAPI.h>

static ol_device_handle_t device;
static ol_queue_handle_t queue;
static ol_symbol_handle_t kernel;

static bool take_gpu(ol_device_handle_t candidate, void *unused) {
  (void)unused;
  ol_device_type_t type;
  MUST(olGetDeviceInfo(candidate, OL_DEVICE_INFO_TYPE, sizeof type, &type));
  device = type == OL_DEVICE_TYPE_GPU ? candidate : NULL;
  return !device;
}

static void open_device(void) { MUST(olInit() || olIterateDevices(take_gpu, NULL) || !device); }

WORK(start_and_stop) {
  open_device();
  MUST(olShutDown());
}

static void allocate_each_size(void) {
  for (int i = 0; i < BATCH * ALLOCATION_SIZES; i++) {
    void *block;
    MUST(olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, allocation_size(i % ALLOCATION_SIZES), &block));
    MUST(olMemFree(block));
  }
}

WORK(alloc_and_free) {
  open_device();
  measure(number, BATCH * ALLOCATION_SIZES, allocate_each_size);
}

static void cycle_queues(void) {
  for (int i = 0; i < BATCH; i++) {
    MUST(olCreateQueue(device, &queue));
    MUST(olDestroyQueue(queue));
  }
}

WORK(get_stream) {
  open_device();
  measure(1, BATCH, cycle_queues);
}

static void launch_batch(void) {
  for (int i = 0; i < BATCH; i++) {
    const struct {
      uint32_t length;
      float a;
      void *x, *y;
    } arguments = {0};
    const ol_kernel_launch_size_args_t geometry = {1, {1, 1, 1}, {1, 1, 1}, 0};
    MUST(olLaunchKernel(queue, device, kernel, &arguments, sizeof arguments, &geometry));
    MUST(olSyncQueue(queue));
  }
}

WORK(launch_and_synchronize) {
  size_t size;
  ol_program_handle_t program;
  const void *image = map_file(file, &size);
  open_device();
  MUST(olCreateProgram(device, image, size, &program) || olCreateQueue(device, &queue));
  MUST(olGetSymbol(program, "saxpy", OL_SYMBOL_KIND_KERNEL, &kernel));
  measure(1, BATCH, launch_batch);
}

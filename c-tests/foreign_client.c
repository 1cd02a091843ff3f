/* LLVM's liboffload, a client that we did not write, runs SAXPY on the simulated CUDA driver. */

#include "test.h"

#include <OffloadAPI.h>

static bool take_last(ol_device_handle_t device, void *found) {
  ol_device_type_t type;
  CHECK(!olGetDeviceInfo(device, OL_DEVICE_INFO_TYPE, sizeof type, &type));
  ((ol_device_handle_t *)found)[type == OL_DEVICE_TYPE_GPU] = device;
  return true;
}

TEST(liboffload_runs_on_the_simulator) {
  setenv("SIM_LENIENT", "1", 1);
  ol_device_handle_t devices[2] = {NULL, NULL};
  CHECK(!olInit() && !olIterateDevices(take_last, (void *)devices));
  ol_device_handle_t host = devices[0], gpu = devices[1];
  CHECK(host && gpu);

  size_t size;
  const void *cubin = read_file(getenv("CUBIN"), &size);
  ol_program_handle_t program;
  ol_symbol_handle_t kernel;
  ol_queue_handle_t queue;
  CHECK(!olCreateProgram(gpu, cubin, size, &program) && !olCreateQueue(gpu, &queue));
  CHECK(!olGetSymbol(program, "saxpy", OL_SYMBOL_KIND_KERNEL, &kernel));

  float values[] = {1, 2, 3, 4};
  struct {
    uint32_t length;
    float a;
    void *x, *y;
  } arguments = {.length = LENGTH(values), .a = 2};
  CHECK(!olMemAlloc(gpu, OL_ALLOC_TYPE_DEVICE, sizeof values, &arguments.x));
  arguments.y = arguments.x;
  const ol_kernel_launch_size_args_t geometry = {1, {1, 1, 1}, {LENGTH(values), 1, 1}, 0};
  CHECK(!olMemcpy(queue, arguments.x, gpu, values, host, sizeof values));
  CHECK(!olLaunchKernel(queue, gpu, kernel, &arguments, sizeof arguments, &geometry));
  CHECK(!olMemcpy(queue, values, host, arguments.y, gpu, sizeof values) && !olSyncQueue(queue));
  CHECK(values[0] == 3 && values[3] == 12);
  CHECK(!olMemFree(arguments.x) && !olDestroyQueue(queue) && !olDestroyProgram(program));
  CHECK(!olShutDown());
}

/* The shortest whole program: SAXPY on the best device, with its kernels embedded by CMake. */

#include "kernels.h"

#include <offload.h>

#include <stdio.h>

int main(void) {
  offload_device_t device;
  offload_pool_t streams;
  offload_module_t module;
  offload_kernel_t kernel;
  size_t devices;
  void *stream, *block;
  uint32_t length = 4;
  float a = 2, values[] = {1, 2, 3, 4};
  const offload_launch_t launch = {.struct_size = sizeof launch,
                                   .block = {length},
                                   .arguments = (void *[]){&length, &a, &block, &block},
                                   .argument_sizes = (size_t[]){4, 4, 8, 8},
                                   .argument_count = 4};

  if (offload_runtime_start() || offload_device_list(&device, 1, &devices) ||
      offload_module_load(device, kernels, kernels_size, &module) ||
      offload_module_kernel(module, "saxpy", &kernel) ||
      offload_device_pools(device, &streams, NULL) || pool_acquire(streams, &stream) ||
      offload_memory_alloc(device, sizeof values, NULL, &block) ||
      offload_memory_copy(stream, block, values, sizeof values, OFFLOAD_COPY_TO_DEVICE, 0) ||
      offload_kernel_launch(stream, kernel, &launch) ||
      offload_memory_copy(stream, values, block, sizeof values, OFFLOAD_COPY_TO_HOST, 0) ||
      offload_stream_synchronize(stream) || pool_release(streams, stream)) {
    fprintf(stderr, "%s\n", offload_last_error());
    return 1;
  }
  printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
  return offload_runtime_stop();
}

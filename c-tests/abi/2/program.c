/* A program that calls each function that ABI 2 added. Like the header beside it, it never changes.
 */

#include <offload.h>

#include <stdio.h>

/* It reads a binary with the kernels of `offload check` from its standard input. */
int main(void) {
  static char bytes[1 << 20];
  const size_t size = fread(bytes, 1, sizeof bytes, stdin);
  const offload_launch_t launch = {.struct_size = sizeof launch};
  offload_device_t device;
  offload_module_t module;
  offload_kernel_t kernel;
  void *counter;
  size_t count;
  uint32_t value = 41;
  if (offload_runtime_start() || offload_device_list(&device, 1, &count) ||
      offload_module_load(device, bytes, size, &module) ||
      offload_module_kernel(module, "count", &kernel) ||
      offload_module_global(module, "counter", &counter, NULL) ||
      offload_memory_copy_now(device, counter, &value, sizeof value, OFFLOAD_COPY_TO_DEVICE, 0) ||
      offload_kernel_run(kernel, &launch) ||
      offload_memory_copy_now(device, &value, counter, sizeof value, OFFLOAD_COPY_TO_HOST, 0) ||
      offload_runtime_stop()) {
    fprintf(stderr, "failed: %s\n", offload_last_error());
    return 1;
  }
  return value != 42;
}

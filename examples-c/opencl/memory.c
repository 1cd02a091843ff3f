/* Blocks are shared virtual memory. The host may touch only those that are fine-grained. */

#include "opencl.h"

static offload_status_t memory_alloc(void *device, uint32_t kind, size_t size, void **block) {
  const device_t *own = device;
  cl_svm_mem_flags flags = CL_MEM_READ_WRITE;
  if (kind != OFFLOAD_MEMORY_DEVICE) {
    if (!(own->svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER))
      return fail(OFFLOAD_ERROR_UNSUPPORTED, "the device has no fine-grained buffers");
    flags |= CL_MEM_SVM_FINE_GRAIN_BUFFER;
  }
  *block = clSVMAlloc(own->context, flags, size, 0);
  return *block ? OFFLOAD_OK : fail(OFFLOAD_ERROR_OUT_OF_MEMORY, "clSVMAlloc gave null");
}

static offload_status_t memory_free(void *device, uint32_t kind, void *block) {
  clSVMFree(((device_t *)device)->context, block);
  return OFFLOAD_OK;
}

static offload_status_t memory_copy(void *device, void *stream, void *to, const void *from,
                                    size_t size, uint32_t direction) {
  return ENQUEUE(clEnqueueSVMMemcpy, stream, CL_FALSE, to, from, size);
}

static offload_status_t memory_copy_peer(void *device, void *stream, void *to, void *from_device,
                                         const void *from, size_t size) {
  return memory_copy(device, stream, to, from, size, OFFLOAD_COPY_ON_DEVICE);
}

static offload_status_t memory_fill(void *device, void *stream, void *to, uint32_t pattern,
                                    size_t pattern_size, size_t count) {
  return ENQUEUE(clEnqueueSVMMemFill, stream, to, &pattern, pattern_size, count * pattern_size);
}

void add_memory(offload_backend_t *table) {
  table->memory_alloc = memory_alloc;
  table->memory_free = memory_free;
  table->memory_copy = memory_copy;
  table->memory_copy_peer = memory_copy_peer;
  table->memory_fill = memory_fill;
}

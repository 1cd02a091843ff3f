/* A CUDA driver that does nothing, so that what is left to measure is the library above it. It has
 * one device, and no module has a variable. An OpenMP kernel takes four pointers, and any other the
 * parameters of saxpy.ptx. */

#include <cuda.h>

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

#define PER_THREAD static _Thread_local __attribute__((tls_model("initial-exec")))
PER_THREAD long calls;
PER_THREAD CUcontext contexts[4];
PER_THREAD int depth;
PER_THREAD uintptr_t last_handle;

long noop_driver_calls(void) { return calls; }

/* Distinct, aligned, and never touched. Threads take them in runs, so as not to contend. */
static void *new_handle(void) {
  static _Atomic uintptr_t runs = 1;
  last_handle = last_handle ? last_handle + 256 : runs++ << 40;
  return (void *)last_handle;
}

#define DOES(...)                                                                                  \
  {                                                                                                \
    calls++;                                                                                       \
    __VA_ARGS__;                                                                                   \
    return CUDA_SUCCESS;                                                                           \
  }

static int attribute(CUdevice_attribute which) {
  return which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 8
         : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0
         : which == CU_DEVICE_ATTRIBUTE_WARP_SIZE                ? 32
                                                                 : 1024;
}

// clang-format off
CUresult cuDriverGetVersion(int *version) DOES(*version = CUDA_VERSION)
CUresult cuDeviceGetCount(int *count) DOES(*count = 1)
CUresult cuDeviceGet(CUdevice *device, int ordinal) DOES(*device = 0)
CUresult cuDeviceGetName(char *name, int size, CUdevice d) DOES(snprintf(name, size, "No-op GPU"))
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice d) DOES(*bytes = (size_t)16 << 30)
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice d) DOES(*value = attribute(which))
CUresult cuDevicePrimaryCtxGetState(CUdevice d, unsigned *flags, int *active) DOES(*flags = *active = 0)
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice d) DOES(*context = (CUcontext)256)
CUresult cuCtxGetCurrent(CUcontext *context) DOES(*context = contexts[depth])
CUresult cuCtxSetCurrent(CUcontext context) DOES(contexts[depth] = context)
CUresult cuCtxPushCurrent(CUcontext context) DOES(contexts[++depth] = context)
CUresult cuCtxPopCurrent(CUcontext *context) DOES(*context = contexts[depth--])
CUresult cuCtxGetDevice(CUdevice *device) DOES(*device = 0)
CUresult cuCtxGetLimit(size_t *value, CUlimit limit) DOES(*value = 1024)
CUresult cuStreamCreate(CUstream *stream, unsigned flags) DOES(*stream = new_handle())
CUresult cuEventCreate(CUevent *event, unsigned flags) DOES(*event = new_handle())
CUresult cuMemAlloc(CUdeviceptr *block, size_t size) DOES(*block = (CUdeviceptr)new_handle())
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) DOES(*module = new_handle())
CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) DOES(*kernel = (CUfunction)((char *)new_handle() + (strncmp(name, "__omp", 5) == 0)))
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction kernel) DOES(*value = 1024)
    // clang-format on

    CUresult cuFuncGetParamInfo(CUfunction kernel, size_t index, size_t *offset, size_t *size) {
  const size_t narrow = (uintptr_t)kernel % 2 ? 0 : 2;
  *size = index < narrow ? 4 : 8;
  *offset = index < narrow ? 4 * index : 8 * index - 4 * narrow;
  return index < 4 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
  return CUDA_ERROR_NOT_FOUND;
}

// NOLINTEND(misc-unused-parameters)

/* The others have no result that these benchmarks read. */
CUresult noop_succeed(void) DOES()

#define SUCCEEDS(name) __asm__(".globl " #name "\n.set " #name ", noop_succeed");
#include "noop_driver.def"

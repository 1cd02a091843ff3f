// The CUDA functions that only LLVM's plugins call, or want to find.

#include "cuda_front.hpp"

#include <cstring>

using namespace sim;

namespace {

void copy_now(std::uintptr_t to, int to_device, std::uintptr_t from, int from_device, size_t size) {
  const Handle stream = stream_create(true);
  copy(stream, to, to_device, from, from_device, size);
  stream_finish(stream, true);
  stream_destroy(stream);
}

} // namespace

CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }
CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned *flags, int *is_active) {
  DRIVER(*flags = 0; *is_active = device(ordinal).retains != 0);
}
CUresult cuDevicePrimaryCtxSetFlags(CUdevice, unsigned) {
  DRIVER(insist(false, "the program's own context flags are overwritten"));
}
CUresult cuCtxGetDevice(CUdevice *ordinal) { DRIVER(*ordinal = live_device()); }
CUresult cuMemAllocHost(void **block, size_t size) {
  DRIVER(give(block, allocate(Memory::Pinned, size)));
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
  DRIVER(copy_now(to, live_device(), number(from), Host, size));
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
  DRIVER(copy_now(number(to), Host, from, live_device(), size));
}

#pragma GCC visibility push(default)
extern "C" {

// The header maps these names to later versions, and LLVM looks for the first ones.
CUresult first_event_destroy(CUevent event) __asm__("cuEventDestroy");
CUresult first_event_destroy(CUevent event) { return cuEventDestroy(event); }
CUresult first_get_uuid(CUuuid *id, CUdevice ordinal) __asm__("cuDeviceGetUuid");
CUresult first_get_uuid(CUuuid *id, CUdevice ordinal) { return cuDeviceGetUuid_v2(id, ordinal); }

#define UNSUPPORTED(name)                                                                          \
  CUresult unsupported_##name() __asm__(#name);                                                    \
  CUresult unsupported_##name() { return CUDA_ERROR_NOT_SUPPORTED; }

UNSUPPORTED(cuMemAddressFree)
UNSUPPORTED(cuMemAddressReserve)
UNSUPPORTED(cuMemAllocAsync)
UNSUPPORTED(cuMemCreate)
UNSUPPORTED(cuMemFreeAsync)
UNSUPPORTED(cuMemGetAllocationGranularity)
UNSUPPORTED(cuMemMap)
UNSUPPORTED(cuMemRelease)
UNSUPPORTED(cuMemSetAccess)
UNSUPPORTED(cuMemUnmap)
UNSUPPORTED(cuMemsetD2D8Async)
UNSUPPORTED(cuMemsetD2D16Async)
UNSUPPORTED(cuMemsetD2D32Async)
}
#pragma GCC visibility pop

// The CUDA functions that offload calls.

#include "cuda_front.hpp"

#include <cstdio>
#include <elf.h>
#include <utility>

using namespace sim;

namespace {

constexpr Handle FirstContext = 0xc000;
constexpr int PlainSharedMemory = 48 << 10, MostSharedMemory = 163 << 10;

int attribute(CUdevice_attribute which, int ordinal) {
  switch (which) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return 8;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return 108;
  case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    return 1410000;
  case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
    return 1;
  case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
    return 0x40 + ordinal;
  case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
    return 2;
  case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    return reaches_pageable_memory(ordinal) ? 1 : 0;
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    return 32;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    return 2 * MaxThreads;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    return MaxThreads;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
    return 64;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    return INT32_MAX;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
    return UINT16_MAX;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
    return PlainSharedMemory;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return MostSharedMemory;
  default:
    return 0;
  }
}

void release_context(CUdevice ordinal) {
  if (device(ordinal).retains == 0)
    violation("the primary context is released too often");
  if (--device(ordinal).retains == 0) {
    insist(leaks(ordinal).empty(), "the context goes before its" + leaks(ordinal));
    device(ordinal).peers.clear();
  }
}

Image compile(const void *image, unsigned count, const CUjit_option *options, void **values) {
  if (is_elf(image, EM_CUDA))
    return read_elf(image);
  require(*static_cast<const char *>(image) != ELFMAG0, InvalidImage);
  if (auto ptx = read_ptx(static_cast<const char *>(image)))
    return *ptx;
  std::map<CUjit_option, void *> given;
  for (unsigned i = 0; i < count; i++)
    given[options[i]] = values[i];
  std::snprintf(static_cast<char *>(given[CU_JIT_ERROR_LOG_BUFFER]),
                number(given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]),
                "ptxas (simulated) fatal: the braces do not match");
  throw Failure{CUDA_ERROR_INVALID_PTX};
}

const void *packed_arguments(void **extra) {
  for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2)
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
      return extra[1];
  return nullptr;
}

int owner(CUstream stream) { return live_stream(number(stream))->device; }

void set_current(CUcontext context) {
  if (!context_stack.empty())
    context_stack.pop_back();
  if (context)
    context_stack.push_back(device_of(context));
}

void copy_3d(const CUDA_MEMCPY3D &copy, CUstream stream) {
  const auto end = [&](CUmemorytype type, const void *host, CUdeviceptr on_device, size_t pitch,
                       size_t height) {
    require(pitch <= static_cast<size_t>(setting("SIM_MAX_PITCH", INT32_MAX)), InvalidValue);
    require(height >= copy.Height, InvalidValue);
    return type == CU_MEMORYTYPE_HOST ? Rows{number(host), Host, pitch, pitch * height}
                                      : Rows{on_device, owner(stream), pitch, pitch * height};
  };
  copy_rows(number(stream),
            end(copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstPitch, copy.dstHeight),
            end(copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcPitch, copy.srcHeight),
            copy.WidthInBytes, copy.Height, copy.Depth);
}

int owner_of_any(CUstream stream) {
  return stream ? find(world().streams, number(stream), "stream")->device : live_device();
}

} // namespace

const bool sim::IsHip = false;
thread_local ContextStack sim::context_stack;

int sim::device_of(CUcontext context) {
  const auto ordinal = static_cast<int>(number(context) - FirstContext);
  if (number(context) - FirstContext >= world().devices.size() || device(ordinal).retains == 0)
    violation("a dead or foreign context");
  return ordinal;
}

int sim::current_device() {
  const bool is_live = !context_stack.empty() && device(context_stack.back()).retains != 0;
  return is_live ? context_stack.back() : -1;
}

void sim_set_current(int ordinal) {
  context_stack = {};
  if (ordinal >= 0)
    context_stack.push_back(ordinal);
}
int sim_current(void) {
  const int below = static_cast<int>(context_stack.size()) - 1;
  return context_stack.empty() ? -1 : context_stack.back() + 100 * below;
}
int sim_lingering_error(void) { return 0; }

CUresult cuGetErrorName(CUresult error, const char **name) {
  const bool is_known = error >= 0 && error <= CUDA_ERROR_UNKNOWN;
  *name = is_known ? "CUDA_ERROR_SIMULATED" : nullptr;
  return is_known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags) { DRIVER(require(flags == 0, InvalidValue); initialize()); }
CUresult cuDriverGetVersion(int *version) {
  DRIVER(*version = static_cast<int>(setting("SIM_VERSION", CUDA_VERSION)));
}

CUresult cuDeviceGetCount(int *count) { DRIVER(*count = static_cast<int>(world().devices.size())); }
CUresult cuDeviceGet(CUdevice *out, int ordinal) { DRIVER(device(ordinal); *out = ordinal); }
CUresult cuDeviceGetName(char *name, int size, CUdevice ordinal) {
  DRIVER(std::snprintf(name, size, "Simulated NVIDIA GPU %d", ordinal));
}
CUresult cuDeviceGetUuid_v2(CUuuid *id, CUdevice ordinal) {
  DRIVER(for (int at = 0; at < 16; at++) id->bytes[at] =
             static_cast<char>(16 * at + serial_number(ordinal)));
}
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { DRIVER(*bytes = memory_size()); }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice ordinal) {
  DRIVER(device(ordinal); *value = attribute(which, ordinal));
}
CUresult cuDeviceCanAccessPeer(int *can, CUdevice own, CUdevice peer) {
  DRIVER(*can = own != peer);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice ordinal) {
  DRIVER(device(ordinal).retains++; give(context, FirstContext + ordinal));
}
CUresult cuDevicePrimaryCtxRelease(CUdevice ordinal) { DRIVER(release_context(ordinal)); }
CUresult cuCtxGetCurrent(CUcontext *context) {
  DRIVER(give(context, context_stack.empty() ? 0 : FirstContext + context_stack.back()));
}
CUresult cuCtxPushCurrent(CUcontext context) {
  DRIVER(context_stack.push_back(device_of(context)));
}
CUresult cuCtxPopCurrent(CUcontext *context) {
  DRIVER(require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
         give(context, FirstContext + context_stack.back()); context_stack.pop_back());
}
CUresult cuCtxSetCurrent(CUcontext context) { DRIVER(set_current(context)); }
CUresult cuCtxSynchronize() { DRIVER(device_finish(live_device())); }
CUresult cuCtxGetLimit(size_t *value, CUlimit which) { DRIVER(*value = limit(which)); }
CUresult cuCtxSetLimit(CUlimit which, size_t value) { DRIVER(limit(which) = value); }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  DRIVER(*mode = static_cast<CUstreamCaptureMode>(std::exchange(capture_mode, *mode)));
}
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned) { DRIVER(enable_peer(device_of(peer))); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  DRIVER(give(stream, stream_create(flags == CU_STREAM_NON_BLOCKING)));
}
CUresult cuStreamDestroy(CUstream stream) { DRIVER(stream_destroy(number(stream))); }
CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  DRIVER(give(context, FirstContext + owner_of_any(stream)));
}
CUresult cuStreamSynchronize(CUstream stream) { DRIVER(stream_finish(number(stream), true)); }
CUresult cuStreamQuery(CUstream stream) { DRIVER(stream_finish(number(stream), false)); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  DRIVER(stream_wait(number(stream), number(event)));
}
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *user) {
  DRIVER(stream_call(number(stream), {[=](int) { function(user); }}));
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  DRIVER(give(event, event_create((flags & CU_EVENT_DISABLE_TIMING) == 0)));
}
CUresult cuEventDestroy(CUevent event) { DRIVER(event_destroy(number(event))); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  DRIVER(event_record(number(event), number(stream)));
}
CUresult cuEventSynchronize(CUevent event) { DRIVER(event_finish(number(event), true)); }
CUresult cuEventQuery(CUevent event) { DRIVER(event_finish(number(event), false)); }
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
  DRIVER(*ms = event_elapsed_ms(number(start), number(end)));
}

CUresult cuMemAlloc(CUdeviceptr *block, size_t size) {
  DRIVER(*block = allocate(Memory::Device, size));
}
CUresult cuMemHostAlloc(void **block, size_t size, unsigned flags) {
  DRIVER(insist(flags == CU_MEMHOSTALLOC_PORTABLE, "the block is pinned for one device only");
         give(block, allocate(Memory::Pinned, size)));
}
CUresult cuMemAllocManaged(CUdeviceptr *block, size_t size, unsigned flags) {
  DRIVER(require(flags == CU_MEM_ATTACH_GLOBAL, InvalidValue);
         *block = allocate(Memory::Managed, size));
}
CUresult cuMemFree(CUdeviceptr block) { DRIVER(release(block, false)); }
CUresult cuMemFreeHost(void *block) { DRIVER(release(number(block), true)); }
CUresult cuMemGetInfo(size_t *free, size_t *total) {
  DRIVER(*total = memory_size(); *free = *total - device(live_device()).memory_in_use);
}
CUresult cuMemHostRegister(void *start, size_t size, unsigned flags) {
  DRIVER(insist(flags == CU_MEMHOSTREGISTER_PORTABLE, "it is pinned for one device only");
         pin(number(start), size));
}
CUresult cuMemHostUnregister(void *start) { DRIVER(unpin(number(start))); }
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute which, CUdeviceptr address) {
  DRIVER(pointer_attribute(value, which, address, CU_MEMORYTYPE_HOST));
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *copy, CUstream stream) {
  DRIVER(copy_3d(*copy, stream));
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  DRIVER(copy(number(stream), to, owner(stream), number(from), Host, size));
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  DRIVER(copy(number(stream), number(to), Host, from, owner(stream), size));
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  DRIVER(copy(number(stream), to, owner(stream), from, owner(stream), size));
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream) {
  DRIVER(copy(number(stream), to, device_of(to_context), from, device_of(from_context), size));
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  DRIVER(fill(number(stream), to, value, sizeof value, count));
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  DRIVER(fill(number(stream), to, value, sizeof value, count));
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  DRIVER(fill(number(stream), to, value, sizeof value, count));
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  DRIVER(give(module, module_load(compile(image, count, options, values))));
}
CUresult cuModuleUnload(CUmodule module) { DRIVER(module_unload(number(module))); }
CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) {
  DRIVER(give(kernel, module_kernel(number(module), name)));
}
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
  DRIVER(std::tie(*address, *size) = module_global(number(module), name));
}
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction kernel) {
  DRIVER(const auto most = static_cast<int>(max_threads(live_kernel(number(kernel))));
         *value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? most : 0);
}
CUresult cuFuncSetAttribute(CUfunction kernel, CUfunction_attribute which, int value) {
  DRIVER(require(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, InvalidValue);
         require(value <= MostSharedMemory, InvalidValue);
         live_kernel(number(kernel)).max_dynamic_shared = value);
}
CUresult cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction kernel,
                                          CUoccupancyB2DSize, size_t, int most) {
  DRIVER(live_kernel(number(kernel)); *grid = 216; *block = std::min(most ?: 768, 768));
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream,
                        void **arguments, void **extra) {
  const sim_launch_t geometry{{gx, gy, gz}, {bx, by, bz}, shared, arguments, nullptr, nullptr};
  DRIVER(require(shared <= PlainSharedMemory ||
                     shared <= live_kernel(number(kernel)).max_dynamic_shared,
                 InvalidValue);
         launch(number(kernel), number(stream), geometry, packed_arguments(extra)));
}

// The older front goes without these, so that both ways are tried.
#if CUDA_VERSION >= 12040
CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback function, void *user, unsigned) {
  const auto run = [=](int fault) { function(stream, static_cast<CUresult>(fault), user); };
  DRIVER(stream_call(number(stream), {run, true}));
}

CUresult cuFuncGetParamInfo(CUfunction kernel, size_t index, size_t *offset, size_t *size) {
  DRIVER(const auto sizes = live_kernel(number(kernel)).parameters.value_or(std::vector<size_t>());
         require(index < sizes.size(), InvalidValue); *offset = *size = 0;
         for (size_t i = 0; i <= index; i++) {
           const size_t alignment = std::min<size_t>(sizes[i] & -sizes[i], 8);
           *offset = (*offset + *size + alignment - 1) / alignment * alignment;
           *size = sizes[i];
         });
}
#endif

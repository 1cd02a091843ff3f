// The HIP functions that offload calls.

#include "core.hpp"

#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#pragma GCC visibility pop

#include <cstdio>
#include <cstring>
#include <elf.h>
#include <utility>

using namespace sim;

// The body of a driver function. As from ROCm 7, a failure lingers.
#define DRIVER(...) return remember(call(__func__, [&] { __VA_ARGS__; }))

namespace {

constexpr unsigned SharedMemory = 64 << 10;
thread_local int current = 0;
thread_local int lingering_error = 0;

hipError_t remember(int code) {
  if (code != 0 && code != NotReady)
    lingering_error = code;
  return static_cast<hipError_t>(code);
}

int attribute(hipDeviceAttribute_t which, int ordinal) {
  constexpr int WallClockRate = 10017;
  if (SIM_ROCM > 5 && static_cast<int>(which) == WallClockRate)
    return 100000;
  switch (which) {
  case hipDeviceAttributeMultiprocessorCount:
    return 104;
  case hipDeviceAttributeMaxThreadsPerMultiProcessor:
    return 2 * MaxThreads;
  case hipDeviceAttributeClockRate:
    return 1410000;
  case hipDeviceAttributePciDomainID:
    return 1;
  case hipDeviceAttributePciBusId:
    return 0x40 + ordinal;
  case hipDeviceAttributePciDeviceId:
    return 2;
  case hipDeviceAttributeWarpSize:
    return 64;
  case hipDeviceAttributeMaxThreadsPerBlock:
  case hipDeviceAttributeMaxBlockDimX:
  case hipDeviceAttributeMaxBlockDimY:
  case hipDeviceAttributeMaxBlockDimZ:
    return MaxThreads;
  case hipDeviceAttributeMaxGridDimX:
  case hipDeviceAttributeMaxGridDimY:
  case hipDeviceAttributeMaxGridDimZ:
    return INT32_MAX;
  case hipDeviceAttributeMaxSharedMemoryPerBlock:
    return SharedMemory;
  default:
    throw Failure{InvalidValue};
  }
}

const char *arch(int ordinal) {
  return reaches_pageable_memory(ordinal) ? "gfx90a:sramecc+:xnack+" : "gfx90a:sramecc+:xnack-";
}

int owner(hipStream_t stream) { return live_stream(number(stream))->device; }

void check_grid(const sim_launch_t &launch) {
  for (int side = 0; side < 3; side++)
    insist(std::uint64_t{launch.grid[side]} * launch.block[side] <= UINT32_MAX,
           "grid times block overflows");
}

// ROCm 5.2 takes code objects up to version 4, and 6.3 up to 6. The header's byte is two less.
Image read_code_object(const void *image) {
  require(is_elf(image, EM_AMDGPU), InvalidImage);
  const int version = static_cast<const unsigned char *>(image)[EI_ABIVERSION] + 2;
  require(version <= (SIM_ROCM == 5 ? 4 : 6), NoBinaryForGpu);
  return read_elf(image);
}

} // namespace

const bool sim::IsHip = true;
int sim::current_device() { return current; }
void sim_set_current(int ordinal) { current = std::max(ordinal, 0); }
int sim_current(void) { return current; }
int sim_lingering_error(void) { return lingering_error; }

const char *hipGetErrorName(hipError_t) { return "hipErrorSimulated"; }
hipError_t hipGetLastError() { return static_cast<hipError_t>(std::exchange(lingering_error, 0)); }

hipError_t hipInit(unsigned flags) { DRIVER(require(flags == 0, InvalidValue); initialize()); }
hipError_t hipGetDeviceCount(int *count) {
  DRIVER(*count = static_cast<int>(world().devices.size()));
}
hipError_t hipDeviceGet(hipDevice_t *out, int ordinal) { DRIVER(device(ordinal); *out = ordinal); }
hipError_t hipDeviceGetName(char *name, int size, hipDevice_t ordinal) {
  DRIVER(std::snprintf(name, size, "Simulated AMD GPU %d", ordinal));
}
// Its bytes are hexadecimal digits.
hipError_t hipDeviceGetUuid(hipUUID *id, hipDevice_t ordinal) {
  DRIVER(std::memcpy(id->bytes, "5eed00000000c0de", 16); id->bytes[4] += serial_number(ordinal));
}
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t) { DRIVER(*bytes = memory_size()); }
hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t which, int ordinal) {
  DRIVER(device(ordinal); *value = attribute(which, ordinal));
}

#if SIM_ROCM == 5
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int ordinal) {
  DRIVER(*properties = {}; std::snprintf(properties->gcnArchName, 256, "%s", arch(ordinal)));
}
#else
hipError_t hipGetDeviceProperties(hipDeviceProp_t *, int) {
  violation("the plain call's layout is not to be relied on from ROCm 6");
}
extern "C" __attribute__((visibility("default"))) hipError_t hipGetDevicePropertiesR0600(char *,
                                                                                         int);
hipError_t hipGetDevicePropertiesR0600(char *properties, int ordinal) {
  constexpr size_t Size = 1472, ArchOffset = 1160;
  DRIVER(std::memset(properties, 'x', Size);
         std::snprintf(properties + ArchOffset, 256, "%s", arch(ordinal)));
}

#pragma GCC visibility push(default)
extern "C" hipError_t hipDeviceSetLimit(int which, size_t value);
extern "C" hipError_t hipStreamGetDevice(hipStream_t stream, int *ordinal);
#pragma GCC visibility pop
hipError_t hipDeviceSetLimit(int which, size_t value) {
  constexpr size_t MostStack = 131056;
  DRIVER(require(which != 0 || value <= MostStack, InvalidValue); limit(which) = value);
}
hipError_t hipStreamGetDevice(hipStream_t stream, int *ordinal) {
  DRIVER(*ordinal = stream ? find(world().streams, number(stream), "stream")->device : current);
}
#endif

hipError_t hipGetDevice(int *ordinal) { DRIVER(*ordinal = current); }
hipError_t hipSetDevice(int ordinal) { DRIVER(device(ordinal); current = ordinal); }
hipError_t hipDeviceSynchronize() { DRIVER(device_finish(live_device())); }
hipError_t hipDeviceGetLimit(size_t *value, hipLimit_t which) {
  constexpr int UnsupportedLimit = 215;
  DRIVER(require(SIM_ROCM > 5 || which == hipLimitMallocHeapSize, UnsupportedLimit);
         *value = limit(which));
}
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  DRIVER(*mode = static_cast<hipStreamCaptureMode>(std::exchange(capture_mode, *mode)));
}
hipError_t hipDeviceCanAccessPeer(int *can, int own, int peer) { DRIVER(*can = own != peer); }
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned) { DRIVER(enable_peer(peer)); }

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
  DRIVER(give(stream, stream_create(flags == hipStreamNonBlocking)));
}
hipError_t hipStreamDestroy(hipStream_t stream) { DRIVER(stream_destroy(number(stream))); }
hipError_t hipStreamSynchronize(hipStream_t stream) { DRIVER(stream_finish(number(stream), true)); }
hipError_t hipStreamQuery(hipStream_t stream) { DRIVER(stream_finish(number(stream), false)); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) {
  DRIVER(stream_wait(number(stream), number(event)));
}
hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t function, void *user,
                                unsigned flags) {
  const auto run = [=](int fault) { function(stream, static_cast<hipError_t>(fault), user); };
  DRIVER(require(flags == 0, InvalidValue); stream_call(number(stream), {run, true}));
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
  DRIVER(give(event, event_create((flags & hipEventDisableTiming) == 0)));
}
hipError_t hipEventDestroy(hipEvent_t event) { DRIVER(event_destroy(number(event))); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  DRIVER(insist(!event_is_pending(number(event)), "a pending event is recorded again");
         event_record(number(event), number(stream)));
}
hipError_t hipEventSynchronize(hipEvent_t event) { DRIVER(event_finish(number(event), true)); }
hipError_t hipEventQuery(hipEvent_t event) { DRIVER(event_finish(number(event), false)); }
// Its error of up to a microsecond can make a short time negative.
hipError_t hipEventElapsedTime(float *ms, hipEvent_t start, hipEvent_t end) {
  DRIVER(*ms = event_elapsed_ms(number(start), number(end)) - 0.0009F);
}

hipError_t hipMalloc(void **block, size_t size) {
  DRIVER(give(block, size == 0 ? 0 : allocate(Memory::Device, size)));
}
hipError_t hipHostMalloc(void **block, size_t size, unsigned flags) {
  DRIVER(insist(flags == (hipHostMallocPortable | hipHostMallocMapped),
                "the block is pinned for one device only, or is not coherent");
         give(block, allocate(Memory::Pinned, size)));
}
hipError_t hipMallocManaged(void **block, size_t size, unsigned flags) {
  DRIVER(require(flags == hipMemAttachGlobal, InvalidValue);
         give(block, allocate(Memory::Managed, size)));
}
hipError_t hipFree(void *block) { DRIVER(release(number(block), false)); }
hipError_t hipHostFree(void *block) { DRIVER(release(number(block), true)); }
hipError_t hipMemGetInfo(size_t *free, size_t *total) {
  DRIVER(*total = memory_size(); *free = *total - device(live_device()).memory_in_use);
}
hipError_t hipHostRegister(void *start, size_t size, unsigned flags) {
  DRIVER(insist(flags == hipHostRegisterPortable, "it is pinned for one device only");
         pin(number(start), size));
}
hipError_t hipHostUnregister(void *start) { DRIVER(unpin(number(start))); }
// Registered memory has another address on the device. No kernel here can use that address.
hipError_t hipHostGetDevicePointer(void **seen, void *own, unsigned flags) {
  constexpr std::uintptr_t Alias = 1ULL << 60;
  DRIVER(require(flags == 0, InvalidValue);
         give(seen, number(own) +
                        (find_block(number(own)).second.kind == Memory::Registered ? Alias : 0)));
}
hipError_t hipMemGetAddressRange(hipDeviceptr_t *start, size_t *size, hipDeviceptr_t address) {
  DRIVER(const auto &found = find_block(number(address)); give(start, found.first);
         *size = found.second.size);
}
hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute which, hipDeviceptr_t address) {
  DRIVER(pointer_attribute(value, which, number(address), SIM_ROCM == 5 ? hipMemoryTypeHost : 1));
}

hipError_t hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                            size_t width, size_t height, hipMemcpyKind kind, hipStream_t stream) {
  const auto unless = [&](hipMemcpyKind on_host) { return kind == on_host ? Host : owner(stream); };
  DRIVER(copy_rows(number(stream), {number(to), unless(hipMemcpyDeviceToHost), to_pitch, 0},
                   {number(from), unless(hipMemcpyHostToDevice), from_pitch, 0}, width, height, 1));
}
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t size, hipStream_t stream) {
  DRIVER(copy(number(stream), number(to), owner(stream), number(from), Host, size));
}
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
  DRIVER(copy(number(stream), number(to), Host, number(from), owner(stream), size));
}
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size,
                              hipStream_t stream) {
  DRIVER(copy(number(stream), number(to), owner(stream), number(from), owner(stream), size));
}
hipError_t hipMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device,
                              size_t size, hipStream_t stream) {
  DRIVER(copy(number(stream), number(to), to_device, number(from), from_device, size));
}
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t count,
                            hipStream_t stream) {
  DRIVER(fill(number(stream), number(to), value, sizeof value, count));
}
hipError_t hipMemsetD16Async(hipDeviceptr_t to, unsigned short value, size_t count,
                             hipStream_t stream) {
  DRIVER(fill(number(stream), number(to), value, sizeof value, count));
}
hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t stream) {
  DRIVER(fill(number(stream), number(to), value, sizeof value, count));
}

hipError_t hipModuleLoadDataEx(hipModule_t *module, const void *image, unsigned, hipJitOption *,
                               void **) {
  DRIVER(give(module, module_load(read_code_object(image))));
}
hipError_t hipRuntimeGetVersion(int *version) {
  DRIVER(*version = SIM_ROCM == 5 ? 50221153 : SIM_ROCM * 10000000 + 342134);
}
hipError_t hipModuleUnload(hipModule_t module) { DRIVER(module_unload(number(module))); }
hipError_t hipModuleGetFunction(hipFunction_t *kernel, hipModule_t module, const char *name) {
  DRIVER(give(kernel, module_kernel(number(module), name)));
}
hipError_t hipModuleGetGlobal(hipDeviceptr_t *address, size_t *size, hipModule_t module,
                              const char *name) {
  DRIVER(const auto global = module_global(number(module), name); give(address, global.first);
         *size = global.second);
}
hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute which, hipFunction_t kernel) {
  DRIVER(const auto most = static_cast<int>(max_threads(live_kernel(number(kernel))));
         *value = which == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? most : 0);
}
hipError_t hipModuleOccupancyMaxPotentialBlockSize(int *grid, int *block, hipFunction_t kernel,
                                                   size_t, int most) {
  DRIVER(live_kernel(number(kernel)); *grid = 208; *block = std::min(most ?: 768, 768));
}

hipError_t hipModuleLaunchKernel(hipFunction_t kernel, unsigned gx, unsigned gy, unsigned gz,
                                 unsigned bx, unsigned by, unsigned bz, unsigned shared,
                                 hipStream_t stream, void **arguments, void **extra) {
  const sim_launch_t geometry{{gx, gy, gz}, {bx, by, bz}, shared, arguments, nullptr, nullptr};
  DRIVER(require(!extra && shared <= SharedMemory, InvalidValue); check_grid(geometry);
         launch(number(kernel), number(stream), geometry, nullptr));
}

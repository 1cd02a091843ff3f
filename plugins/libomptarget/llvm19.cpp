// The plugin classes of libomptarget 19, over our devices. All that depends on LLVM's version is
// in this file.

#include "device.h"
#include "ptxas.h"

#include "PluginInterface.h"
#include "Utils/ELF.h"

#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Config/llvm-config.h"

static_assert(LLVM_VERSION_MAJOR == 19, "these classes are those of libomptarget 19");

namespace offload_plugin {
namespace {

using namespace llvm::omp::target::plugin;
using llvm::Error;
using llvm::Expected;

Error check(offload_status_t status) {
  return status == OFFLOAD_OK ? Error::success() : Plugin::error("%s", offload_last_error());
}

void *&queue_of(AsyncInfoWrapperTy &async) { return static_cast<__tgt_async_info *>(async)->Queue; }

// libomptarget caches small blocks itself, which hides them from profilers and from our cache. It
// gives a plugin no say, but an explicit instantiation may name a private member.
MemoryManagerTy *&memory_manager_of(GenericDeviceTy &device);
template <auto member> struct MemoryManagerAccess {
  friend MemoryManagerTy *&memory_manager_of(GenericDeviceTy &device) { return device.*member; }
};
template struct MemoryManagerAccess<&GenericDeviceTy::MemoryManager>;

struct LlvmImage final : DeviceImageTy {
  using DeviceImageTy::DeviceImageTy;

  offload_module_t module = nullptr;
};

offload_module_t module_of(DeviceImageTy &image) { return static_cast<LlvmImage &>(image).module; }

class LlvmKernel final : public GenericKernelTy {
public:
  LlvmKernel(const char *name, Device &device) : GenericKernelTy(name), device_(device) {}

  Error initImpl(GenericDeviceTy &, DeviceImageTy &image) override {
    offload_kernel_info_t info{};
    info.struct_size = sizeof info;
    offload_status_t status = offload_module_kernel(module_of(image), getName(), &kernel_);
    status = status ? status : offload_kernel_info(kernel_, &info);
    MaxNumThreads = std::min(MaxNumThreads, info.max_threads_per_block);
    if (device_.is_host())
      KernelEnvironment.Configuration.ExecMode = llvm::omp::OMP_TGT_EXEC_MODE_GENERIC;
    return check(status);
  }

  Error launchImpl(GenericDeviceTy &device, uint32_t threads, uint64_t blocks,
                   KernelArgsTy &arguments, KernelLaunchParamsTy parameters,
                   AsyncInfoWrapperTy &async) const override {
    offload_launch_t launch{};
    launch.grid[0] = static_cast<uint32_t>(blocks);
    // A kernel on the host is one call, which makes its own teams and threads.
    if (!device_.is_host()) {
      launch.block[0] = threads;
      launch.shared_memory = std::max(arguments.DynCGroupMem, device.getDynamicMemorySize());
    }
    launch.arguments = parameters.Ptrs;
    launch.argument_count = static_cast<uint32_t>(parameters.Size / sizeof(void *));
    return check(device_.launch(queue_of(async), kernel_, launch));
  }

private:
  Device &device_;
  offload_kernel_t kernel_ = nullptr;
};

class LlvmDevice final : public GenericDeviceTy {
public:
  LlvmDevice(GenericPluginTy &plugin, int32_t id, int32_t count, Device &device)
      : GenericDeviceTy(plugin, id, count, grid_of(device)), device_(device) {}

  // The library opens a device at its first use.
  Error initImpl(GenericPluginTy &) override {
#ifdef OMPT_SUPPORT
    offload_record_t reports_itself{};
    reports_itself.struct_size = sizeof reports_itself;
    reports_itself.kind = OFFLOAD_KIND_OPENMP_DEVICE;
    reports_itself.device = device_.info().number;
    reports_itself.size = Plugin.getUserId(DeviceId);
    profiler_report(&reports_itself);
#endif
    return Error::success();
  }
  Error setContext() override { return check(device_.make_current()); }

  Error deinitImpl() override {
    offload_status_t status = OFFLOAD_OK;
    for (const LlvmImage &image : images_)
      status = status || device_.is_busy() ? status : offload_module_unload(image.module);
    return check(status);
  }

  /// This is the first call after the memory manager is made, and comes before any allocation.
  bool useAutoZeroCopyImpl() override {
    delete std::exchange(memory_manager_of(*this), nullptr);
    return false;
  }

  // Images and kernels.

  Expected<DeviceImageTy *> loadBinaryImpl(const __tgt_device_image *bytes, int32_t id) override {
    LlvmImage image(id, *this, bytes);
    if (Error error = check(offload_module_load(device_.handle(), image.getStart(), image.getSize(),
                                                &image.module)))
      return error;
    return &images_.emplace_back(image);
  }

  Expected<std::unique_ptr<llvm::MemoryBuffer>>
  doJITPostProcessing(std::unique_ptr<llvm::MemoryBuffer> code) const override {
    if (device_.is_host())
      return code;
    if (const auto cubin = assemble(code->getBuffer(), device_.info().arch))
      return llvm::MemoryBuffer::getMemBufferCopy(*cubin);
    return Plugin::error("ptxas is not on PATH, or could not assemble the JIT's output");
  }

  Expected<GenericKernelTy &> constructKernel(const char *name) override {
    return kernels_.emplace_back(name, device_);
  }

  // On the host, the system's loader runs these.
  Error callGlobalConstructors(GenericPluginTy &, DeviceImageTy &image) override {
    return run_on_gpu(image, "nvptx$device$init");
  }
  Error callGlobalDestructors(GenericPluginTy &, DeviceImageTy &image) override {
    return run_on_gpu(image, "nvptx$device$fini");
  }

  // Memory.

  void *allocate(size_t size, void *host_data, TargetAllocTy kind) override {
    const uint32_t memory = kind == TARGET_ALLOC_HOST     ? OFFLOAD_MEMORY_PINNED
                            : kind == TARGET_ALLOC_SHARED ? OFFLOAD_MEMORY_MANAGED
                                                          : OFFLOAD_MEMORY_DEVICE;
    void *block = nullptr;
    if (device_.allocate(size, memory, host_data, block) != OFFLOAD_OK)
      REPORT("%s\n", offload_last_error());
    return block;
  }

  int free(void *block, TargetAllocTy) override {
    if (device_.free(block) == OFFLOAD_OK)
      return OFFLOAD_SUCCESS;
    REPORT("%s\n", offload_last_error());
    return OFFLOAD_FAIL;
  }

  // As with LLVM's own host and CUDA plugins, copies work on any memory and none is locked.
  Expected<void *> dataLockImpl(void *data, int64_t) override { return data; }
  Error dataUnlockImpl(void *) override { return Error::success(); }
  Expected<bool> isPinnedPtrImpl(void *, void *&, void *&, size_t &) const override {
    return false;
  }

  Error dataSubmitImpl(void *to, const void *from, int64_t size,
                       AsyncInfoWrapperTy &async) override {
    return check(device_.copy(queue_of(async), to, from, size, OFFLOAD_COPY_TO_DEVICE));
  }

  Error dataRetrieveImpl(void *to, const void *from, int64_t size,
                         AsyncInfoWrapperTy &async) override {
    return check(device_.copy(queue_of(async), to, from, size, OFFLOAD_COPY_TO_HOST));
  }

  Error dataExchangeImpl(const void *from, GenericDeviceTy &peer, void *to, int64_t size,
                         AsyncInfoWrapperTy &async) override {
    Device &other = static_cast<LlvmDevice &>(peer).device_;
    return check(device_.copy_to_peer(queue_of(async), other, to, from, size));
  }

  // Queues and events.

  Error synchronizeImpl(__tgt_async_info &async) override {
    return check(device_.synchronize(async.Queue));
  }
  Error queryAsyncImpl(__tgt_async_info &async) override {
    return check(device_.query(async.Queue));
  }
  Error createEventImpl(void **event) override { return check(device_.create_event(*event)); }
  Error destroyEventImpl(void *event) override { return check(device_.destroy_event(event)); }
  Error syncEventImpl(void *event) override { return check(device_.synchronize_event(event)); }
  Error recordEventImpl(void *event, AsyncInfoWrapperTy &async) override {
    return check(device_.record_event(queue_of(async), event));
  }
  Error waitEventImpl(void *event, AsyncInfoWrapperTy &async) override {
    return check(device_.wait_for_event(queue_of(async), event));
  }

  // The interop construct, which hands these to the program as the driver's own.

  Error initAsyncInfoImpl(AsyncInfoWrapperTy &async) override {
    return check(device_.lend_native_stream(queue_of(async)));
  }

  Error initDeviceInfoImpl(__tgt_device_info *native) override {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a CUdevice is a number
    native->Device = reinterpret_cast<void *>(uintptr_t{device_.info().ordinal});
    return check(offload_device_native(device_.handle(), &native->Context));
  }

  // What the device is.

  Error obtainInfoImpl(InfoQueueTy &list) override {
    const offload_device_info_t &info = device_.info();
    list.add("Device Name", info.name);
    list.add("liboffload Backend", info.backend);
    list.add("Architecture", getComputeUnitKind());
    list.add("Global Memory Size", info.total_memory, "bytes");
    list.add("Compute Units", info.compute_units);
    list.add("Warp Size", getWarpSize());
    list.add("Maximum Threads per Block", getThreadLimit());
    return Error::success();
  }

  std::string getComputeUnitKind() const override {
    return device_.is_host() ? "generic-64bit" : device_.info().arch;
  }

  uint64_t getHardwareParallelism() const override {
    const offload_device_info_t &info = device_.info();
    return uint64_t{info.compute_units} * (info.max_threads_per_unit / info.warp_size);
  }

  /// A GPU's timer counts nanoseconds.
  uint64_t getClockFrequency() const override { return 1'000'000'000; }

  Error getDeviceMemorySize(uint64_t &size) override {
    size = device_.info().total_memory;
    return Error::success();
  }

private:
  static llvm::omp::GV grid_of(const Device &device) {
    if (device.is_host())
      return {1, 1, 1, 1, 1, 1, 1};
    llvm::omp::GV grid = llvm::omp::NVPTXGridValues;
    grid.GV_Warp_Size = device.info().warp_size;
    grid.GV_Max_Teams = device.info().max_grid[0];
    grid.GV_Max_WG_Size = device.info().max_block[0];
    return grid;
  }

  Error run_on_gpu(DeviceImageTy &image, const char *kernel) {
    return check(device_.is_host() ? OFFLOAD_OK : device_.run_if_present(module_of(image), kernel));
  }

  bool shouldSetupDeviceEnvironment() const override { return !device_.is_host(); }
  bool shouldSetupDeviceMemoryPool() const override { return false; }

  // libomptarget reads these only to keep them, so the device need not be opened for that.
  Error getDeviceStackSize(uint64_t &size) override { return size = stack_size_, Error::success(); }
  Error getDeviceHeapSize(uint64_t &size) override { return size = heap_size_, Error::success(); }
  Error setDeviceStackSize(uint64_t size) override {
    return set_size("LIBOMPTARGET_STACK_SIZE", OFFLOAD_PROPERTY_STACK_LIMIT, stack_size_ = size);
  }
  Error setDeviceHeapSize(uint64_t size) override {
    return set_size("LIBOMPTARGET_HEAP_SIZE", OFFLOAD_PROPERTY_HEAP_LIMIT, heap_size_ = size);
  }

  /// A failure is only reported, since libomptarget would drop it without a word.
  Error set_size(const char *variable, uint32_t limit, uint64_t size) {
    if (!device_.is_host() && offload_device_set_property(device_.handle(), limit, size))
      REPORT("%s: %s\n", variable, offload_last_error());
    return Error::success();
  }

  Device &device_;
  std::deque<LlvmImage> images_;
  std::deque<LlvmKernel> kernels_;
  uint64_t stack_size_ = 0, heap_size_ = 0;
};

struct LlvmGlobals final : GenericGlobalHandlerTy {
  Error getGlobalMetadataFromDevice(GenericDeviceTy &, DeviceImageTy &image,
                                    GlobalTy &global) override {
    const char *name = global.getName().c_str();
    void *address = nullptr;
    size_t size = 0;
    if (Error error = check(offload_module_global(module_of(image), name, &address, &size)))
      return error;
    if (size < global.getSize())
      return Plugin::error("%s has %zu bytes on the device, and %u on the host", name, size,
                           global.getSize());
    global.setPtr(address);
    return Error::success();
  }
};

/// libomptarget gives a plugin the images of one architecture. So the plugin has the devices of
/// that architecture, from any backend, and the parser says which of them can run each image.
class LlvmPlugin final : public GenericPluginTy {
public:
  LlvmPlugin(const char *name, llvm::Triple::ArchType arch, uint16_t elf_machine)
      : GenericPluginTy(arch), name_(name), arch_(arch), elf_machine_(elf_machine) {}

  Expected<int32_t> initImpl() override {
    // No GPU's driver is loaded unless this plugin can have its devices.
    const char *backends = arch_ == llvm::Triple::nvptx64 ? "-hip" : "-cuda,-hip";
    if (Error error = check(offload_runtime_start_backends(backends)))
      return error;
    for (offload_device_t device : Device::list())
      if (llvm::Triple(Device::info_of(device).triple).getArch() == arch_)
        devices_.emplace_back(device, arch_ != llvm::Triple::nvptx64);
    return static_cast<int32_t>(devices_.size());
  }

  /// Stopping waits for all work, which never ends if it is that work which is exiting.
  Error deinitImpl() override {
    const bool is_busy = llvm::any_of(devices_, std::mem_fn(&Device::is_busy));
    return check(is_busy ? OFFLOAD_OK : offload_runtime_stop());
  }

  GenericDeviceTy *createDevice(GenericPluginTy &plugin, int32_t id, int32_t count) override {
    return new LlvmDevice(plugin, id, count, devices_[id]);
  }

  Expected<bool> isELFCompatible(uint32_t id, llvm::StringRef image) const override {
    return devices_[id].can_run(image);
  }

  GenericGlobalHandlerTy *createGlobalHandler() override { return new LlvmGlobals; }
  uint16_t getMagicElfBits() const override { return elf_machine_; }
  llvm::Triple::ArchType getTripleArch() const override { return arch_; }
  const char *getName() const override { return name_; }

private:
  const char *name_;
  llvm::Triple::ArchType arch_;
  uint16_t elf_machine_;
  std::deque<Device> devices_;
};

} // namespace

// The linker's --wrap sends libomptarget's calls of its own factories here. All are called before
// any plugin starts.

extern "C" GenericPluginTy *__wrap_createPlugin_host() {
  constexpr size_t as_in_llvm = 4;
  offload_runtime_set_host_devices(as_in_llvm);
  return new LlvmPlugin("host", llvm::Triple(LLVM_HOST_TRIPLE).getArch(),
                        utils::elf::getTargetMachine());
}

extern "C" GenericPluginTy *__wrap_createPlugin_cuda() {
  return new LlvmPlugin("cuda", llvm::Triple::nvptx64, llvm::ELF::EM_CUDA);
}

} // namespace offload_plugin

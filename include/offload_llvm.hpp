// Puts our pools, hooks and parser into a plugin of libomptarget 19 that stays its author's. Each
// part can be taken alone. The manual's page "Keep your plugin" has the edits.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception

#ifndef OFFLOAD_LLVM_HPP
#define OFFLOAD_LLVM_HPP

#include "offload.hpp"

#include "PluginInterface.h"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace offloadpp {

namespace detail {

namespace theirs = llvm::omp::target::plugin;

inline llvm::Error to_error(offload_status_t status) {
  if (status == OFFLOAD_OK)
    return llvm::Error::success();
  return llvm::createStringError(llvm::inconvertibleErrorCode(), "%s", offload_last_error());
}

} // namespace detail

// Takes the place of `GenericDeviceResourceManagerTy`, over the same reference class.
template <class Reference> class ResourceManager {
public:
  using Handle = typename Reference::HandleTy;

  explicit ResourceManager(detail::theirs::GenericDeviceTy &device) : allocator_{device} {}
  ResourceManager(const ResourceManager &) = delete;
  ResourceManager &operator=(const ResourceManager &) = delete;

  llvm::Error init(uint32_t initial_size) {
    return detail::to_error(pool_.create(allocator_, initial_size));
  }
  // Destroys the resources that are still out, too.
  llvm::Error deinit() { return detail::to_error(pool_.reset()); }

  llvm::Error getResource(Handle &handle) { return detail::to_error(pool_.acquire(handle)); }
  llvm::Error getResources(uint32_t count, Handle *handles) {
    return detail::to_error(pool_.acquire_many(count, handles));
  }
  llvm::Error returnResource(Handle handle) { return detail::to_error(pool_.give_back(handle)); }

private:
  struct Allocator {
    using Resource = Handle;

    int create(Handle &handle) {
      Reference made;
      if (keep(device.setContext()) || keep(made.create(device)))
        return 1;
      handle = made;
      return 0;
    }
    int destroy(Handle handle) {
      return keep(device.setContext()) || keep(Reference(handle).destroy(device));
    }
    const char *describe(int) { return message; }

    static bool keep(llvm::Error error) {
      if (!error)
        return false;
      std::snprintf(message, sizeof message, "%s", llvm::toString(std::move(error)).c_str());
      return true;
    }

    // Not a string, since a plugin ends after the main thread's thread-locals are destroyed.
    static inline thread_local char message[512];
    detail::theirs::GenericDeviceTy &device;
  };

  Allocator allocator_;
  Pool<Allocator> pool_;
};

// A plugin's device class, which tells profilers what it does. The constructor takes the name of
// our backend for the same driver, such as "cuda", and then the arguments of `Device`.
//
// That backend times kernels and copies on the plugin's own streams. So the plugin's queue must be
// the driver's stream, `initAsyncInfoImpl` must set it, and it must last until `deinitImpl`. With a
// null name, or if the backend lacks the device, the times are those of the plugin's calls.
template <class Device> class ReportingDevice final : public Device {
  using Async = detail::theirs::AsyncInfoWrapperTy;
  using Image = detail::theirs::DeviceImageTy;

public:
  template <class... Arguments>
  explicit ReportingDevice(const char *backend, Arguments &&...arguments)
      : Device(std::forward<Arguments>(arguments)...), backend_(backend) {}

  llvm::Error initImpl(detail::theirs::GenericPluginTy &plugin) override {
    if (llvm::Error error = Device::initImpl(plugin))
      return error;
    if (!find_in_backend()) {
      const std::string name =
          std::string(plugin.getName()) + " device " + std::to_string(this->getDeviceId());
      is_added_ = profiler_device_add(name.c_str(), &number_) == OFFLOAD_OK;
    }
    if (profiler_wanted(OFFLOAD_KIND_DEVICE_INIT))
      open();
#ifdef OMPT_SUPPORT
    // This keeps `offload trace` from counting the device's work again.
    offload_record_t itself = record_of(OFFLOAD_KIND_OPENMP_DEVICE);
    itself.size = static_cast<uint64_t>(plugin.getUserId(this->getDeviceId()));
    profiler_report(&itself);
#endif
    return llvm::Error::success();
  }

  llvm::Error deinitImpl() override {
    // The plugin is about to destroy its streams.
    adopted_.clear();
    for (const Image *image : this->LoadedImages) {
      const offload_record_t unload = record_of(OFFLOAD_KIND_UNLOAD, image);
      profiler_report(&unload);
    }
    if (is_added_)
      profiler_device_remove(number_);
    runtime_.reset();
    return Device::deinitImpl();
  }

  llvm::Expected<Image *> loadBinaryImpl(const __tgt_device_image *bytes, int32_t id) override {
    ScopedTimer timer(record_of(OFFLOAD_KIND_LOAD));
    llvm::Expected<Image *> image = Device::loadBinaryImpl(bytes, id);
    if (image) {
      timer.record().address = *image;
      timer.record().size = (*image)->getSize();
    } else {
      timer.fail(OFFLOAD_ERROR_DRIVER);
    }
    return image;
  }

  void *allocate(size_t size, void *host_data, TargetAllocTy kind) override {
    if (size == 0 || !is_wanted(OFFLOAD_KIND_ALLOC | OFFLOAD_KIND_FREE))
      return Device::allocate(size, host_data, kind);
    ScopedTimer timer(record_of_block(OFFLOAD_KIND_ALLOC, nullptr, {size, host_data}, kind));
    void *block = Device::allocate(size, host_data, kind);
    timer.record().address = block;
    if (!block)
      return timer.fail(OFFLOAD_ERROR_OUT_OF_MEMORY), nullptr;
    const std::lock_guard<std::mutex> lock(mutex_);
    blocks_[block] = {size, host_data};
    is_keeping_blocks_.store(true, std::memory_order_relaxed);
    return block;
  }

  int free(void *block, TargetAllocTy kind) override {
    const Allocated allocated = forget(block);
    if (!block || !is_wanted(OFFLOAD_KIND_FREE))
      return Device::free(block, kind);
    ScopedTimer timer(record_of_block(OFFLOAD_KIND_FREE, block, allocated, kind));
    const int result = Device::free(block, kind);
    if (result != 0)
      timer.fail(OFFLOAD_ERROR_DRIVER);
    return result;
  }

  llvm::Error dataSubmitImpl(void *to, const void *from, int64_t size, Async &async) override {
    return report_queued(
        OFFLOAD_KIND_TRANSFER, async,
        [&](offload_record_t &record) {
          describe_copy(record, to, from, size, OFFLOAD_COPY_TO_DEVICE);
        },
        [&] { return Device::dataSubmitImpl(to, from, size, async); });
  }

  llvm::Error dataRetrieveImpl(void *to, const void *from, int64_t size, Async &async) override {
    return report_queued(
        OFFLOAD_KIND_TRANSFER, async,
        [&](offload_record_t &record) {
          describe_copy(record, to, from, size, OFFLOAD_COPY_TO_HOST);
        },
        [&] { return Device::dataRetrieveImpl(to, from, size, async); });
  }

  llvm::Error dataExchangeImpl(const void *from, detail::theirs::GenericDeviceTy &destination,
                               void *to, int64_t size, Async &async) override {
    const auto describe = [&](offload_record_t &record) {
      auto &peer = static_cast<ReportingDevice &>(destination);
      describe_copy(record, to, from, size,
                    &peer == this ? OFFLOAD_COPY_ON_DEVICE : OFFLOAD_COPY_PEER);
      peer.open();
      record.device = peer.number_;
      record.peer_device = number_;
    };
    return report_queued(OFFLOAD_KIND_TRANSFER, async, describe, [&] {
      return Device::dataExchangeImpl(from, destination, to, size, async);
    });
  }

  llvm::Error synchronizeImpl(__tgt_async_info &async) override {
    void *queue = async.Queue;
    const auto wait = [&] { return Device::synchronizeImpl(async); };
    llvm::Error error = is_wanted(OFFLOAD_KIND_SYNCHRONIZE)
                            ? on_host(record_of(OFFLOAD_KIND_SYNCHRONIZE), wait)
                            : wait();
    deliver_records(queue);
    return error;
  }

  llvm::Error queryAsyncImpl(__tgt_async_info &async) override {
    void *queue = async.Queue;
    llvm::Error error = Device::queryAsyncImpl(async);
    if (!async.Queue)
      deliver_records(queue);
    return error;
  }

  // Calls `work` once, which queues a kernel, a transfer or a fill on the stream of `async`. If a
  // profiler wants that kind, `describe` first fills in the record.
  template <class Describe, class Work>
  llvm::Error report_queued(uint32_t kind, Async &async, Describe describe, Work work) {
    if (!is_wanted(kind))
      return work();
    offload_record_t record = record_of(kind);
    describe(record);
    if (offload_stream_t stream = adopt_queue(async)) {
      std::optional<llvm::Error> result;
      auto run = [&] { return result.emplace(work()) ? 1 : 0; };
      const auto call = [](void *own, void *) { return (*static_cast<decltype(run) *>(own))(); };
      offload_stream_submit(stream, &record, call, &run);
      if (result)
        return std::move(*result);
    }
    // A copy to the host may still be queued when the call returns.
    if (record.direction == OFFLOAD_COPY_TO_HOST)
      record.flags &= ~uint32_t{OFFLOAD_RECORD_READABLE};
    return on_host(record, work);
  }

private:
  struct Allocated {
    size_t size;
    const void *host_data;
  };

  bool find_in_backend() {
    size_t count = 0;
    if (!backend_ || runtime_.start(backend_) || offload_device_list(nullptr, 0, &count))
      return false;
    std::vector<offload_device_t> devices(count);
    offload_device_list(devices.data(), devices.size(), &count);
    for (offload_device_t device : devices) {
      auto info = sized<offload_device_info_t>();
      if (offload_device_info(device, &info) == OFFLOAD_OK &&
          llvm::StringRef(backend_).equals_insensitive(info.backend) &&
          static_cast<int32_t>(info.ordinal) == this->getDeviceId()) {
        timer_ = device;
        number_ = info.number;
        return true;
      }
    }
    return false;
  }

  // Opening introduces the device to profilers. Until one listens, the driver is spared that.
  void open() {
    if (timer_)
      offload_device_pools(timer_, nullptr, nullptr);
  }
  bool is_wanted(uint32_t kinds) { return profiler_wanted(kinds) && (open(), true); }

  offload_record_t record_of(uint32_t kind, const void *address = nullptr) const {
    auto record = sized<offload_record_t>();
    record.kind = kind;
    record.device = number_;
    record.address = address;
    // A record that is timed on the host takes no location from its thread unasked.
    profiler_set_location(nullptr, &record.location);
    profiler_set_location(record.location, nullptr);
    return record;
  }

  offload_record_t record_of_block(uint32_t kind, const void *block, Allocated allocated,
                                   TargetAllocTy memory) const {
    offload_record_t record = record_of(kind, block);
    record.size = allocated.size;
    record.source = allocated.host_data;
    record.memory_kind = memory == TARGET_ALLOC_HOST     ? OFFLOAD_MEMORY_PINNED
                         : memory == TARGET_ALLOC_SHARED ? OFFLOAD_MEMORY_MANAGED
                                                         : OFFLOAD_MEMORY_DEVICE;
    return record;
  }

  static void describe_copy(offload_record_t &record, void *to, const void *from, int64_t size,
                            uint32_t direction) {
    record.address = to;
    record.source = from;
    record.size = static_cast<uint64_t>(size);
    record.direction = direction;
    if (direction == OFFLOAD_COPY_TO_DEVICE || direction == OFFLOAD_COPY_TO_HOST)
      record.flags = OFFLOAD_RECORD_READABLE;
  }

  template <class Work> static llvm::Error on_host(const offload_record_t &record, Work work) {
    ScopedTimer timer(record);
    llvm::Error error = work();
    if (error)
      timer.fail(OFFLOAD_ERROR_DRIVER);
    return error;
  }

  Allocated forget(const void *block) {
    if (!is_keeping_blocks_.load(std::memory_order_relaxed))
      return {};
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto entry = blocks_.extract(block);
    return entry ? entry.mapped() : Allocated{};
  }

  offload_stream_t find_adopted(void *queue) {
    if (!has_adopted_.load(std::memory_order_relaxed))
      return nullptr;
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = adopted_.find(queue);
    return found == adopted_.end() ? nullptr : found->second.get();
  }

  // Null if the work cannot be timed on the device. If no stream is to be had, the work itself will
  // say why. A queue has one holder at a time, so no two threads adopt the same.
  offload_stream_t adopt_queue(Async &async) {
    if (!timer_ || llvm::errorToBool(this->initAsyncInfoImpl(async)))
      return nullptr;
    void *queue = static_cast<__tgt_async_info *>(async)->Queue;
    if (offload_stream_t known = find_adopted(queue))
      return known;
    Stream stream;
    if (stream.adopt(timer_, queue) != OFFLOAD_OK)
      return nullptr;
    const std::lock_guard<std::mutex> lock(mutex_);
    has_adopted_.store(true, std::memory_order_relaxed);
    return adopted_.emplace(queue, std::move(stream)).first->second.get();
  }

  // The plugin has waited with its own driver call. The query delivers the finished work's records.
  void deliver_records(void *queue) {
    bool is_done = false;
    if (offload_stream_t stream = find_adopted(queue))
      offload_stream_query(stream, &is_done);
  }

  const char *backend_;
  Runtime runtime_;
  // Our backend's handle of the same device, or null.
  offload_device_t timer_ = nullptr;
  int32_t number_ = 0;
  bool is_added_ = false;

  // The flags keep a program with no profiler away from the lock.
  std::atomic<bool> has_adopted_{false}, is_keeping_blocks_{false};
  std::mutex mutex_;
  std::unordered_map<void *, Stream> adopted_;
  // libomptarget gives only the address when it frees a block.
  std::unordered_map<const void *, Allocated> blocks_;
};

// A plugin's kernel class, whose launches on a `ReportingDevice<Device>` are reported. It has no
// members of its own, so it fits in memory that was allocated for a `Kernel`.
template <class Kernel, class Device> class ReportingKernel final : public Kernel {
public:
  using Kernel::Kernel;

  llvm::Error launchImpl(detail::theirs::GenericDeviceTy &device, uint32_t threads, uint64_t blocks,
                         KernelArgsTy &arguments, KernelLaunchParamsTy parameters,
                         detail::theirs::AsyncInfoWrapperTy &async) const override {
    static_assert(sizeof(ReportingKernel) == sizeof(Kernel));
    const auto describe = [&](offload_record_t &record) {
      record.name = this->getName();
      record.grid[0] = static_cast<uint32_t>(blocks);
      record.block[0] = threads;
      record.grid[1] = record.grid[2] = record.block[1] = record.block[2] = 1;
      record.size = std::max(arguments.DynCGroupMem, device.getDynamicMemorySize());
    };
    return static_cast<ReportingDevice<Device> &>(device).report_queued(
        OFFLOAD_KIND_KERNEL, async, describe,
        [&] { return Kernel::launchImpl(device, threads, blocks, arguments, parameters, async); });
  }
};

} // namespace offloadpp

#endif

// A device of the library, in the terms of a plugin. It knows nothing of LLVM.

#pragma once

#include <offload.h>

#include <atomic>
#include <mutex>
#include <string_view>
#include <vector>

namespace offload_plugin {

/// Each operation takes libomptarget's queue: a pointer that is null until work is queued, and
/// again once that work is seen to be over. Meanwhile it is a stream from the pool.
///
/// On the host, work is over on return: a kernel there calls into libomp, and must run on the
/// thread that met the region. So the queue stays null, unless a profiler listens.
class Device {
public:
  /// The devices of every backend, the best first. The runtime has been started.
  static std::vector<offload_device_t> list();
  static offload_device_info_t info_of(offload_device_t handle);

  /// With `is_host`, its kernels are code for the host's processor, whichever backend runs them.
  Device(offload_device_t handle, bool is_host);

  offload_device_t handle() const { return handle_; }
  const offload_device_info_t &info() const { return info_; }
  bool is_host() const { return is_host_; }

  /// Whether the parser finds that the device's triple and processor suit the image.
  bool can_run(std::string_view image) const;

  /// Whether an operation holds a stream, as when a kernel has called `exit`.
  bool is_busy() const;

  /// LLVM's own plugin leaves a GPU's context current, and cuBLAS and GPU-aware MPI rely on that.
  offload_status_t make_current();

  offload_status_t allocate(size_t size, uint32_t kind, const void *host_data, void *&block);
  /// libomptarget does not say whether the program has given the block to streams of its own, so
  /// this waits for them all, as `cuMemFree` may.
  offload_status_t free(void *block);

  offload_status_t copy(void *&queue, void *to, const void *from, size_t size, uint32_t direction);
  offload_status_t copy_to_peer(void *&queue, Device &peer, void *to, const void *from,
                                size_t size);
  offload_status_t launch(void *&queue, offload_kernel_t kernel, offload_launch_t launch);

  /// Runs a kernel of no arguments on one thread and waits for it, if the module has that kernel.
  offload_status_t run_if_present(offload_module_t module, const char *name);

  offload_status_t synchronize(void *&queue);
  offload_status_t query(void *&queue);

  /// The driver's own stream, for a program to keep.
  offload_status_t lend_native_stream(void *&native);

  /// On the host there is nothing to wait for, so an event is null.
  offload_status_t create_event(void *&event);
  offload_status_t destroy_event(void *event);
  offload_status_t record_event(void *&queue, void *event);
  offload_status_t wait_for_event(void *&queue, void *event);
  offload_status_t synchronize_event(void *event);

private:
  bool needs_no_stream() const;
  offload_status_t acquire(const offload_pool_t &pool, void *&resource);
  template <typename Operation> offload_status_t on_stream(void *&queue, Operation operation);
  offload_status_t finish(void *&queue, offload_status_t status);

  offload_device_t handle_;
  offload_device_info_t info_{};
  bool is_host_;
  uint32_t flags_;

  // A program has every device, but opens only those that it uses.
  std::atomic<bool> is_open_{false};
  std::mutex opening_;
  offload_pool_t streams_ = nullptr, events_ = nullptr;
  std::atomic<size_t> streams_lent_{0};
};

} // namespace offload_plugin

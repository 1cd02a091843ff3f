#include "device.h"

#include <offload.hpp>

#include <algorithm>
#include <utility>

namespace offload_plugin {
namespace {

offload_stream_t as_stream(void *stream) { return static_cast<offload_stream_t>(stream); }
offload_event_t as_event(void *event) { return static_cast<offload_event_t>(event); }

/// libomptarget does not say how data must be aligned, but its host address shows the most that
/// it can need. Beyond a page, that is taken for chance.
size_t alignment_of(const void *host_data) {
  constexpr uintptr_t page = 4096;
  const auto address = reinterpret_cast<uintptr_t>(host_data);
  return std::min(address & -address, page);
}

} // namespace

std::vector<offload_device_t> Device::list() {
  size_t count = 0;
  offload_device_list(nullptr, 0, &count);
  std::vector<offload_device_t> devices(count);
  offload_device_list(devices.data(), devices.size(), &count);
  return devices;
}

offload_device_info_t Device::info_of(offload_device_t handle) {
  offload_device_info_t info{};
  info.struct_size = sizeof info;
  info.backend = info.name = info.triple = info.arch = "";
  offload_device_info(handle, &info);
  return info;
}

Device::Device(offload_device_t handle, bool is_host)
    : handle_(handle), info_(info_of(handle)), is_host_(is_host),
      flags_(is_host_ ? OFFLOAD_FLAG_BLOCKING : 0) {}

bool Device::can_run(std::string_view image) const {
  return offloadpp::image_fits(image, info_.triple, info_.arch);
}

bool Device::is_busy() const {
  offload_pool_stats_t streams{};
  streams.struct_size = sizeof streams;
  return is_open_ && pool_stats(streams_, &streams) == OFFLOAD_OK && streams.in_use > streams_lent_;
}

/// For a profiler each operation would borrow a stream, so then one is held for them all.
bool Device::needs_no_stream() const {
  return is_host_ &&
         !profiler_wanted(OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_TRANSFER | OFFLOAD_KIND_SYNCHRONIZE);
}

offload_status_t Device::acquire(const offload_pool_t &pool, void *&resource) {
  if (!is_open_.load(std::memory_order_acquire)) {
    offload_pool_t streams = nullptr, events = nullptr;
    // Outside the lock, since opening calls profilers.
    if (const offload_status_t status = offload_device_pools(handle_, &streams, &events))
      return status;
    const std::lock_guard<std::mutex> lock(opening_);
    if (!is_open_) {
      streams_ = streams;
      events_ = events;
      is_open_ = true;
    }
  }
  return pool_acquire(pool, &resource);
}

template <typename Operation>
offload_status_t Device::on_stream(void *&queue, Operation operation) {
  offload_status_t status = make_current();
  status = status || queue ? status : acquire(streams_, queue);
  return status ? status : operation(as_stream(queue));
}

offload_status_t Device::finish(void *&queue, offload_status_t status) {
  const offload_status_t released = pool_release(streams_, std::exchange(queue, nullptr));
  return status ? status : released;
}

offload_status_t Device::make_current() {
  if (is_host_)
    return OFFLOAD_OK;
  const offload_status_t status =
      offload_device_set_property(handle_, OFFLOAD_PROPERTY_IS_CURRENT, 1);
  // A third party's backend need not have a current device.
  return status == OFFLOAD_ERROR_UNSUPPORTED ? OFFLOAD_OK : status;
}

offload_status_t Device::free(void *block) {
  const offload_status_t status =
      offload_memory_free(handle_, block, is_host_ ? nullptr : OFFLOAD_ANY_STREAM);
  return status ? status : make_current();
}

offload_status_t Device::allocate(size_t size, uint32_t kind, const void *host_data, void *&block) {
  offload_alloc_options_t options{};
  options.struct_size = sizeof options;
  options.kind = kind;
  options.alignment = alignment_of(host_data);
  options.host_pointer = host_data;
  const offload_status_t status = make_current();
  return status ? status : offload_memory_alloc(handle_, size, &options, &block);
}

offload_status_t Device::copy(void *&queue, void *to, const void *from, size_t size,
                              uint32_t direction) {
  if (needs_no_stream())
    return offload_memory_copy_now(handle_, to, from, size, direction, 0);
  return on_stream(queue, [&](offload_stream_t stream) {
    return offload_memory_copy(stream, to, from, size, direction, flags_);
  });
}

/// The queue is the source's, while the library copies on a stream of the destination. So the two
/// streams wait for each other in turn.
offload_status_t Device::copy_to_peer(void *&queue, Device &peer, void *to, const void *from,
                                      size_t size) {
  if (&peer == this)
    return copy(queue, to, from, size, OFFLOAD_COPY_ON_DEVICE);
  const auto hand_over = [](Device &first, void *&first_queue, Device &next, void *&next_queue) {
    void *event = nullptr;
    offload_status_t status = first.create_event(event);
    status = status ? status : first.record_event(first_queue, event);
    status = status ? status : next.wait_for_event(next_queue, event);
    first.destroy_event(event);
    return status;
  };
  const auto copy_there = [&](offload_stream_t stream) {
    const offload_status_t status = offload_memory_copy_peer(stream, to, handle_, from, size);
    return status || !is_host_ ? status : offload_stream_synchronize(stream);
  };
  void *peer_queue = nullptr;
  offload_status_t status = hand_over(*this, queue, peer, peer_queue);
  status = status ? status : peer.on_stream(peer_queue, copy_there);
  status = status ? status : hand_over(peer, peer_queue, *this, queue);
  return peer_queue ? peer.finish(peer_queue, status) : status;
}

offload_status_t Device::launch(void *&queue, offload_kernel_t kernel, offload_launch_t launch) {
  launch.struct_size = sizeof launch;
  launch.flags |= flags_;
  if (needs_no_stream())
    return offload_kernel_run(kernel, &launch);
  return on_stream(queue, [&](offload_stream_t stream) {
    return offload_kernel_launch(stream, kernel, &launch);
  });
}

offload_status_t Device::run_if_present(offload_module_t module, const char *name) {
  offload_kernel_t kernel = nullptr;
  if (const offload_status_t status = offload_module_kernel(module, name, &kernel))
    return status == OFFLOAD_ERROR_NOT_FOUND ? OFFLOAD_OK : status;
  void *queue = nullptr;
  const offload_status_t status = launch(queue, kernel, {});
  const offload_status_t waited = queue ? synchronize(queue) : OFFLOAD_OK;
  return status ? status : waited;
}

offload_status_t Device::synchronize(void *&queue) {
  return finish(queue, offload_stream_synchronize(as_stream(queue)));
}

offload_status_t Device::query(void *&queue) {
  bool is_done = false;
  const offload_status_t status = offload_stream_query(as_stream(queue), &is_done);
  return status || is_done ? finish(queue, status) : OFFLOAD_OK;
}

offload_status_t Device::lend_native_stream(void *&native) {
  void *stream = nullptr;
  if (const offload_status_t status = acquire(streams_, stream))
    return status;
  ++streams_lent_;
  return offload_stream_native(as_stream(stream), &native);
}

offload_status_t Device::create_event(void *&event) {
  event = nullptr;
  return is_host_ ? OFFLOAD_OK : acquire(events_, event);
}

offload_status_t Device::destroy_event(void *event) {
  return event ? pool_release(events_, event) : OFFLOAD_OK;
}

offload_status_t Device::record_event(void *&queue, void *event) {
  const auto record = [&](auto stream) { return offload_event_record(as_event(event), stream); };
  return event ? on_stream(queue, record) : OFFLOAD_OK;
}

offload_status_t Device::wait_for_event(void *&queue, void *event) {
  const auto wait = [&](auto stream) { return offload_stream_wait(stream, as_event(event)); };
  return event ? on_stream(queue, wait) : OFFLOAD_OK;
}

offload_status_t Device::synchronize_event(void *event) {
  return event ? offload_event_synchronize(as_event(event)) : OFFLOAD_OK;
}

} // namespace offload_plugin

// Streams that run late, events, and who knows what to be over.

#include "core.hpp"

#include <algorithm>
#include <ctime>
#include <thread>
#include <unistd.h>

namespace sim {
namespace {

// It was destroyed, and the host had seen all its work.
bool is_forgotten(Handle stream) { return world().host_knows.count(stream) == 0; }

void learn(Knowledge &knows, const Knowledge &more) {
  for (const auto &[stream, position] : more)
    if (!is_forgotten(stream))
      knows[stream] = std::max(knows[stream], position);
}

double device_now() {
  // The devices' clock drifts by 100 ppm, so that the library must measure its slope.
  constexpr double rate = 1 + 100e-6;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return rate * (static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec));
}

// A worker lasts only while its stream has work.
void work(const std::shared_ptr<Stream> &stream) {
  static const auto delay = static_cast<useconds_t>(setting("SIM_DELAY_US", 200));
  if (delay != 0)
    usleep(delay);
  std::unique_lock lock(world().mutex);
  const Device &own = world().devices[stream->device];
  while (!stream->queue.empty()) {
    world().changed.wait(lock, [&] {
      const bool has_turn = stream->hardware->done == stream->queue.front().turn;
      return (has_turn && !own.is_held) || own.fault != 0;
    });
    const Operation operation = std::move(stream->queue.front());
    stream->queue.pop_front();
    const int fault = own.fault;
    lock.unlock();
    if (fault == 0 || operation.runs_after_fault)
      operation.run(fault);
    lock.lock();
    stream->done++;
    stream->hardware->done++;
    world().changed.notify_all();
  }
  stream->has_worker = false;
}

// Waits for a point in a stream, or for a fault.
void await(const Stream &stream, std::uint64_t position) {
  const Device &own = world().devices[stream.device];
  world().changed.wait(world().mutex, [&] { return stream.done >= position || own.fault != 0; });
}

void finish(const Record &record, bool waits) {
  if (waits)
    await(*record.stream, record.position);
  else
    refuse_during_capture();
  const int fault = device(record.stream->device).fault;
  require(fault == 0, fault);
  require(record.stream->done >= record.position, NotReady);
  learn(world().host_knows, record.knows);
}

Record end_of(const std::shared_ptr<Stream> &stream) {
  return {stream, stream->added, stream->knows};
}

// The one that the fewest streams have, or with no SIM_QUEUES a new one.
std::shared_ptr<HardwareQueue> choose_queue(Device &own) {
  static const auto count = static_cast<std::size_t>(setting("SIM_QUEUES", 0));
  if (count == 0)
    return std::make_shared<HardwareQueue>();
  if (own.hardware.size() < count)
    return own.hardware.emplace_back(std::make_shared<HardwareQueue>());
  return *std::min_element(own.hardware.begin(), own.hardware.end(), [](auto &one, auto &other) {
    return one.use_count() < other.use_count();
  });
}

Event &live_event(Handle handle) {
  Event &event = find(world().events, handle, "event");
  check_owner(event.device, "event");
  return event;
}

} // namespace

bool host_has_seen(Handle stream, std::uint64_t position) {
  return is_forgotten(stream) || world().host_knows[stream] >= position;
}

Handle stream_create(bool is_non_blocking) {
  insist(is_non_blocking, "the stream would be ordered with the default stream");
  auto stream = std::make_shared<Stream>();
  stream->device = live_device();
  stream->handle = new_handle();
  stream->hardware = choose_queue(device(stream->device));
  world().streams[stream->handle] = stream;
  world().host_knows[stream->handle] = 0;
  return stream->handle;
}

std::shared_ptr<Stream> live_stream(Handle handle) {
  if (handle == 0 && setting("SIM_DEFAULT_STREAM", 0) != 0) {
    Handle &known = device(live_device()).default_stream;
    handle = known = known != 0 ? known : stream_create(true);
  }
  auto stream = find(world().streams, handle, "stream");
  check_owner(stream->device, "stream");
  return stream;
}

void stream_destroy(Handle handle) {
  if (host_has_seen(handle, live_stream(handle)->added)) {
    world().host_knows.erase(handle);
    for (auto &[any, module] : world().modules)
      module.launches.erase(handle);
  }
  world().streams.erase(handle);
}

void enqueue(const std::shared_ptr<Stream> &stream, Operation operation) {
  operation.turn = stream->hardware->added++;
  stream->queue.push_back(std::move(operation));
  stream->knows[stream->handle] = ++stream->added;
  if (!stream->has_worker) {
    stream->has_worker = true;
    std::thread(work, stream).detach();
  }
}

void stream_finish(Handle handle, bool waits) { finish(end_of(live_stream(handle)), waits); }

void stall(const Stream &stream) { await(stream, stream.added); }

void device_finish(int ordinal) {
  std::vector<Record> ends;
  for (const auto &[handle, stream] : world().streams)
    if (stream->device == ordinal)
      ends.push_back(end_of(stream));
  for (const Record &end : ends)
    finish(end, true);
}

void stream_wait(Handle handle, Handle event) {
  const auto stream = live_stream(handle);
  if (const auto record = find(world().events, event, "event").record) {
    learn(stream->knows, record->knows);
    enqueue(stream, {[record](int) {
              const std::scoped_lock lock(world().mutex);
              await(*record->stream, record->position);
            }});
  }
}

void stream_call(Handle handle, Operation operation) {
  const auto stream = live_stream(handle);
  operation.run = [function = operation.run, knows = stream->knows](int fault) {
    {
      const std::scoped_lock lock(world().mutex);
      learn(world().host_knows, knows);
    }
    in_host_function = true;
    function(fault);
    in_host_function = false;
  };
  enqueue(stream, std::move(operation));
}

Handle event_create(bool is_timed) {
  const int owner = live_device();
  world().timed_events += is_timed ? 1 : 0;
  return world().events.emplace(new_handle(), Event{owner, is_timed, nullptr}).first->first;
}

void event_destroy(Handle handle) {
  live_event(handle);
  world().events.erase(handle);
}

bool event_is_pending(Handle handle) {
  const auto &record = live_event(handle).record;
  return record && record->stream->done < record->position;
}

void event_record(Handle handle, Handle stream_handle) {
  Event &event = live_event(handle);
  const auto stream = live_stream(stream_handle);
  require(event.device == stream->device, InvalidHandle);
  const auto record = std::make_shared<Record>(end_of(stream));
  event.record = record;
  if (stream->done == stream->added) {
    record->device_ns = device_now();
  } else {
    record->position++;
    enqueue(stream, {[record](int) { record->device_ns = device_now(); }});
  }
}

void event_finish(Handle handle, bool waits) {
  if (const auto record = live_event(handle).record)
    finish(*record, waits);
}

float event_elapsed_ms(Handle start_handle, Handle end_handle) {
  const Event &start = live_event(start_handle), &end = live_event(end_handle);
  require(start.is_timed && end.is_timed && start.record && end.record, InvalidHandle);
  require(!event_is_pending(start_handle) && !event_is_pending(end_handle), NotReady);
  return static_cast<float>((end.record->device_ns - start.record->device_ns) / 1e6);
}

} // namespace sim

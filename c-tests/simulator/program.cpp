// What a program does with the driver by itself, for tests that have no vendor's header.

#include "core.hpp"

using namespace sim;

namespace {

template <class Body> void on_device(int ordinal, Body body) {
  const int previous = sim_current();
  sim_set_current(ordinal);
  if (call("the program", body) != 0)
    violation("the program's own call failed");
  sim_set_current(previous);
}

template <class Make> void *made_on(int ordinal, Make make) {
  void *made = nullptr;
  on_device(ordinal, [&] { give(&made, make()); });
  return made;
}

} // namespace

void *sim_stream_create(int device) {
  return made_on(device, [] { return stream_create(true); });
}

void *sim_event_create(int device) {
  return made_on(device, [] { return event_create(true); });
}

void *sim_alloc(int device, size_t size) {
  return made_on(device, [=] { return allocate(Memory::Device, size); });
}

void sim_destroy(int device, void *object) {
  on_device(device, [handle = number(object)] {
    if (world().streams.count(handle) != 0)
      stream_destroy(handle);
    else if (world().events.count(handle) != 0)
      event_destroy(handle);
    else
      release(handle, false);
  });
}

void sim_fill(int device, void *stream, void *to, uint8_t value, size_t size) {
  on_device(device, [=] { fill(number(stream), number(to), value, 1, size); });
}

void sim_record(int device, void *event, void *stream) {
  on_device(device, [=] { event_record(number(event), number(stream)); });
}

void sim_synchronize(int device, void *stream) {
  on_device(device, [=] { stream_finish(number(stream), true); });
}

void sim_capture(int is_capturing) {
  const std::scoped_lock lock(world().mutex);
  world().is_capturing = is_capturing != 0;
}

int sim_capture_mode(void) { return capture_mode; }

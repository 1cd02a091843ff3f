// What the two halves of the CUDA front share.

#pragma once

#include "core.hpp"

#include <array>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

// The body of a driver function.
#define DRIVER(...) return static_cast<CUresult>(sim::call(__func__, [&] { __VA_ARGS__; }))

namespace sim {

// The calling thread's stack of contexts, as devices. It has no destructor, since a thread's own
// objects go before the exit handlers that still call the driver.
class ContextStack {
public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  int back() const { return devices_.at(size_ - 1); }
  void push_back(int device) { devices_.at(size_++) = device; }
  void pop_back() { size_--; }

private:
  std::array<int, 64> devices_{};
  std::size_t size_ = 0;
};
extern thread_local ContextStack context_stack;
int device_of(CUcontext context);

} // namespace sim

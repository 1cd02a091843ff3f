// What the two halves of the CUDA front share.

#pragma once

#include "core.hpp"

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

// The body of a driver function.
#define DRIVER(...) return static_cast<CUresult>(sim::call(__func__, [&] { __VA_ARGS__; }))

namespace sim {

// The calling thread's stack of contexts, as devices.
extern thread_local std::vector<int> context_stack;
int device_of(CUcontext context);

} // namespace sim

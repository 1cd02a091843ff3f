// The stack and heap sizes of a CUDA device, which are set on the driver's own context.

#pragma once

#include "device.h"

namespace offload_plugin {

enum class CudaLimit : unsigned { stack_size = 0, heap_size = 2 };

/// Returns the driver's code, which is 0 on success.
unsigned set_limit(const Device &device, CudaLimit limit, size_t size);

} // namespace offload_plugin

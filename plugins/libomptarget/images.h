// What a plugin does with an image besides loading it. It knows nothing of LLVM's classes.

#pragma once

#include "device.h"

#include <string>
#include <string_view>

namespace offload_plugin {

bool can_run(const Device &device, std::string_view image);

/// The constructors or the destructors of an NVPTX image, which the driver leaves to its caller.
/// One kernel calls them all, from an array that must be put together first.
class NvptxFunctionArray {
public:
  /// `phase` is "init" or "fini". The image may be gone by the time of `run`.
  NvptxFunctionArray(std::string_view image, std::string phase);

  offload_status_t run(Device &device, offload_module_t module) const;

private:
  offload_status_t run_from(void **array, Device &device, offload_module_t module) const;

  std::string phase_;
  bool has_kernel_ = false;
  /// The globals that point to the functions, in order of priority.
  std::vector<std::string> pointers_;
};

} // namespace offload_plugin

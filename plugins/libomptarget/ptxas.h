// libomptarget's JIT gives PTX, but reads each kernel's launch bounds from ELF only.

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace offload_plugin {

/// Makes a cubin with the `ptxas` on PATH, or gives nothing if that cannot be run or fails.
std::optional<std::string> assemble(std::string_view ptx, const char *arch);

} // namespace offload_plugin

// What the simulator reads from a device image. It shares no code with the library's own parser.

#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sim {

struct Image {
  // Each kernel's parameter sizes, where the image's format makes them easy to read.
  std::map<std::string, std::optional<std::vector<std::size_t>>> kernels;
  // Each global's first contents.
  std::map<std::string, std::string> globals;
};

bool is_elf(const void *image, std::uint16_t machine);
Image read_elf(const void *image);
// Gives nothing for text whose braces do not match.
std::optional<Image> read_ptx(const char *text);

} // namespace sim

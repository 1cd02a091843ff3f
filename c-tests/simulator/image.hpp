// What the simulator reads from a device image. It shares no code with the library's own parser.

#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sim {

struct AmdKernel {
  std::vector<std::size_t> parameters;
  // HIP itself runs those that are "init" and "fini".
  std::string kind;
  std::size_t max_threads = 0;
  bool has_dynamic_stack = false, lists_hostcall = false;
};

struct Image {
  // Each kernel's parameter sizes, where the image's format makes them easy to read.
  std::map<std::string, std::optional<std::vector<std::size_t>>> kernels;
  // Each global's first contents.
  std::map<std::string, std::string> globals;
  std::map<std::string, AmdKernel> amd_kernels;
  // The largest block of each kernel that has a bound.
  std::map<std::string, unsigned> max_threads;
  // It tells images apart, whatever a client has changed in their notes.
  std::uint32_t fingerprint = 1;
  int amd_code_object = 0, clang_release = 0;
};

std::map<std::string, AmdKernel> read_amd_metadata(const char *note);

bool is_elf(const void *image, std::uint16_t machine);
Image read_elf(const void *image);
// Gives nothing for text whose braces do not match.
std::optional<Image> read_ptx(const char *text);

} // namespace sim

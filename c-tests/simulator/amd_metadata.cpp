// An AMD code object's metadata, which is a note in MessagePack.

#include "image.hpp"

#include <cstring>
#include <elf.h>
#include <stdexcept>

namespace sim {
namespace {

struct Value {
  std::uint64_t number = 0;
  std::string text;
  // A map's keys and values take turns.
  std::vector<Value> items;

  const Value &operator[](const std::string &key) const {
    static const Value none;
    for (std::size_t at = 0; at + 1 < items.size(); at += 2)
      if (items[at].text == key)
        return items[at + 1];
    return none;
  }
};

using Cursor = const unsigned char *;

std::uint64_t read_number(Cursor &at, std::size_t size) {
  std::uint64_t number = 0;
  while (size-- != 0)
    number = number << 8 | *at++;
  return number;
}

// Only the types that LLVM writes.
Value read_value(Cursor &at) {
  Value value;
  std::size_t length = 0, count = 0;
  const unsigned tag = *at++;
  if (tag < 0x80 || tag == 0xc2 || tag == 0xc3)
    value.number = tag < 0x80 ? tag : tag - 0xc2;
  else if (tag < 0xa0)
    count = std::size_t{tag & 0xfU} * (tag < 0x90 ? 2 : 1);
  else if (tag < 0xc0)
    length = tag & 0x1fU;
  else if (tag >= 0xcc && tag <= 0xcf)
    value.number = read_number(at, 1U << (tag - 0xcc));
  else if (tag == 0xd9 || tag == 0xda)
    length = read_number(at, tag - 0xd8);
  else if (tag == 0xdc || tag == 0xde)
    count = read_number(at, 2) * (tag == 0xde ? 2 : 1);
  else
    throw std::runtime_error("the metadata has a type that the simulator does not read");
  value.text.assign(at, at + length);
  for (at += length; count != 0; count--)
    value.items.push_back(read_value(at));
  return value;
}

} // namespace

std::map<std::string, AmdKernel> read_amd_metadata(const char *note) {
  Elf64_Nhdr header;
  std::memcpy(&header, note, sizeof header);
  Cursor at = reinterpret_cast<Cursor>(note) + sizeof header + (header.n_namesz + 3) / 4 * 4;
  const Value metadata = read_value(at);
  std::map<std::string, AmdKernel> kernels;
  for (const Value &described : metadata["amdhsa.kernels"].items) {
    AmdKernel &kernel = kernels[described[".name"].text];
    kernel.kind = described[".kind"].text;
    kernel.max_threads = described[".max_flat_workgroup_size"].number;
    kernel.has_dynamic_stack = described[".uses_dynamic_stack"].number != 0;
    for (const Value &argument : described[".args"].items) {
      const std::string &kind = argument[".value_kind"].text;
      kernel.lists_hostcall |= kind == "hidden_hostcall_buffer";
      if (kind.rfind("hidden_", 0) != 0)
        kernel.parameters.push_back(argument[".size"].number);
    }
  }
  return kernels;
}

} // namespace sim

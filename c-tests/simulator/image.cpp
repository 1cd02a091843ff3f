#include "image.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <elf.h>
#include <string_view>

namespace sim {
namespace {

template <class T> T read(const char *at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// A cubin has a section of attributes for each kernel, with one for each parameter.
void read_cubin_kernel(Image &image, const std::string &name, const char *at, const char *end) {
  constexpr char Sized = 4, MaxThreads = 5, Parameter = 0x17;
  std::vector<std::size_t> &sizes = image.kernels[name].emplace();
  for (; at + 4 <= end; at += 4 + (at[0] == Sized ? read<std::uint16_t>(at + 2) : 0)) {
    if (at[0] == Sized && at[1] == Parameter) {
      const std::size_t index = read<std::uint16_t>(at + 8);
      sizes.resize(std::max(sizes.size(), index + 1));
      sizes[index] = read<std::uint32_t>(at + 12) >> 18;
    } else if (at[0] == Sized && at[1] == MaxThreads) {
      const auto [x, y, z] = read<std::array<std::uint32_t, 3>>(at + 4);
      image.max_threads[name] = x * y * z;
    }
  }
}

// Adler-32, which retarget.py has from its standard library.
void add_to_checksum(std::uint32_t &checksum, const char *at, std::size_t size) {
  constexpr std::uint32_t Modulus = 65521;
  std::uint32_t low = checksum & 0xffff, high = checksum >> 16;
  for (const char *const end = at + size; at != end; at++) {
    low = (low + static_cast<unsigned char>(*at)) % Modulus;
    high = (high + low) % Modulus;
  }
  checksum = high << 16 | low;
}

using Words = std::vector<std::string>;

Words words_of(std::string_view text) {
  const auto is_word = [](char c) { return std::isalnum(c) != 0 || std::strchr("_.$%", c); };
  Words words;
  while (!text.empty()) {
    std::size_t length = std::find_if_not(text.begin(), text.end(), is_word) - text.begin();
    if (text.substr(0, 2) == "//")
      length = std::min(text.find('\n'), text.size());
    else if (length != 0 || std::isspace(text[0]) == 0)
      words.emplace_back(text.substr(0, std::max<std::size_t>(length, 1)));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return words;
}

// Reads `.align 8 .b8 name[24]` or the like, and leaves `at` on its last word.
std::pair<std::string, std::size_t> variable(const Words &words, std::size_t &at) {
  std::size_t size = 0;
  for (at++; words.at(at)[0] == '.' || std::isdigit(words[at][0]) != 0; at++)
    if (words[at][0] == '.' && words[at].size() > 2 && std::isdigit(words[at][2]) != 0)
      size = std::stoul(words[at].substr(2)) / 8;
  const std::string &name = words[at];
  if (words.at(at + 1) == "[" && words.at(at + 2) != "]")
    size *= std::stoul(words[at += 2]);
  return {name, size};
}

} // namespace

bool is_elf(const void *image, std::uint16_t machine) {
  const auto *const header = static_cast<const Elf64_Ehdr *>(image);
  return std::strncmp(static_cast<const char *>(image), ELFMAG, SELFMAG) == 0 &&
         header->e_machine == machine;
}

Image read_elf(const void *image) {
  const auto *const file = static_cast<const char *>(image);
  const auto header = read<Elf64_Ehdr>(file);
  const auto section = [&](std::size_t index) {
    return read<Elf64_Shdr>(file + header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  Image result;
  for (std::size_t index = 0; index < header.e_shnum; index++) {
    const Elf64_Shdr table = section(index);
    const char *const start = file + table.sh_offset;
    const std::string name = file + section(header.e_shstrndx).sh_offset + table.sh_name;
    if (const std::string prefix = ".nv.info."; name.rfind(prefix, 0) == 0)
      read_cubin_kernel(result, name.substr(prefix.size()), start, start + table.sh_size);
    if ((table.sh_flags & SHF_ALLOC) != 0 && table.sh_type != SHT_NOTE &&
        table.sh_type != SHT_NOBITS) {
      add_to_checksum(result.fingerprint, name.data(), name.size());
      add_to_checksum(result.fingerprint, start, table.sh_size);
    }
    if (header.e_machine == EM_AMDGPU && table.sh_type == SHT_NOTE && name == ".note") {
      result.amd_kernels = read_amd_metadata(start);
      for (const auto &[own, kernel] : result.amd_kernels)
        result.max_threads[own] = kernel.max_threads;
      result.amd_code_object = header.e_ident[EI_ABIVERSION] + 2;
    }
    if (const std::string_view text(start, table.sh_size), prefix = "clang version ";
        name == ".comment" && text.find(prefix) != text.npos)
      result.clang_release = std::stoi(start + text.find(prefix) + prefix.size());
    const bool has_symbols = table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM;
    for (std::size_t at = 0; has_symbols && at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read<Elf64_Sym>(start + at);
      const std::string own = file + section(table.sh_link).sh_offset + symbol.st_name;
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
        result.kernels.try_emplace(own);
      } else if (symbol.st_size != 0 && symbol.st_shndx < header.e_shnum) {
        const Elf64_Shdr home = section(symbol.st_shndx);
        std::string &contents = result.globals[own] = std::string(symbol.st_size, '\0');
        if (home.sh_type == SHT_PROGBITS)
          contents.assign(file + home.sh_offset + symbol.st_value - home.sh_addr, symbol.st_size);
      }
    }
  }
  return result;
}

std::optional<Image> read_ptx(const char *text) {
  const Words words = words_of(text);
  Image result;
  int depth = 0;
  for (std::size_t at = 0; at < words.size(); at++) {
    depth += static_cast<int>(words[at] == "{") - static_cast<int>(words[at] == "}");
    if (depth == 0 && words[at] == ".global") {
      const auto [name, size] = variable(words, at);
      std::string &contents = result.globals[name] = std::string(size, '\0');
      if (words.at(at + 1) == "=" && std::isdigit(words.at(at + 2)[0]) != 0) {
        const auto value = std::stoull(words[at + 2], nullptr, 0);
        std::memcpy(contents.data(), &value, std::min(size, sizeof value));
      }
    } else if (depth == 0 && words[at] == ".entry") {
      auto &sizes = result.kernels[words.at(++at)].emplace();
      for (; words.at(at) != ")"; at++)
        if (words[at] == ".param")
          sizes.push_back(variable(words, at).second);
    }
  }
  return depth == 0 ? std::optional(result) : std::nullopt;
}

} // namespace sim

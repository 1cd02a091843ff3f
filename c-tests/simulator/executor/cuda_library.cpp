// The functions that NVIDIA's driver gives to kernels.

#include "threads.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <string>

namespace {

std::size_t heap_in_use;

// Each argument has its natural alignment.
template <class T> void print_next(const std::string &conversion, const char *&arguments) {
  T value;
  arguments += -reinterpret_cast<std::uintptr_t>(arguments) % sizeof value;
  std::memcpy(static_cast<void *>(&value), arguments, sizeof value);
  arguments += sizeof value;
  std::printf(conversion.c_str(), value);
}

} // namespace

extern "C" {

void *nvvm_malloc(std::size_t size) {
  if (size > sim::grid().heap_size || heap_in_use > sim::grid().heap_size - size)
    return nullptr;
  void *const block = std::malloc(size);
  heap_in_use += malloc_usable_size(block);
  return block;
}

void nvvm_free(void *block) {
  heap_in_use -= malloc_usable_size(block);
  std::free(block);
}

// Like CUDA's, it returns the number of arguments.
int nvvm_vprintf(const char *format, const char *arguments) {
  int count = 0;
  while (*format != '\0') {
    if (*format != '%' || format[1] == '%') {
      std::putchar(*format);
      format += *format == '%' ? 2 : 1;
      continue;
    }
    const std::string conversion(format, std::strspn(format + 1, "#0- +.123456789hl") + 2);
    if (conversion.back() == '\0' || !std::strchr("cdiouxXpsaAeEfgG", conversion.back()))
      sim::trap();
    if (std::strchr("aAeEfgG", conversion.back()))
      print_next<double>(conversion, arguments);
    else if (conversion.find_first_of("lps") != std::string::npos)
      print_next<long>(conversion, arguments);
    else
      print_next<int>(conversion, arguments);
    format += conversion.size();
    count++;
  }
  return count;
}
}

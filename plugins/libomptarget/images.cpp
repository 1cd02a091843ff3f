#include "images.h"

#include <algorithm>
#include <cstdlib>

namespace offload_plugin {
namespace {

std::vector<std::string> symbols_of(std::string_view image) {
  std::vector<std::string> names;
  offload_binary_t binary = nullptr;
  if (binary_parse(image.data(), image.size(), &binary) != OFFLOAD_OK)
    return names;
  const auto add = [](void *user, const offload_symbol_t *symbol) {
    static_cast<std::vector<std::string> *>(user)->emplace_back(symbol->name);
  };
  binary_image_symbols(binary, 0, add, &names);
  binary_destroy(binary);
  return names;
}

/// A pointer's name ends in its function's priority.
unsigned long priority_of(const std::string &name) {
  return std::strtoul(&name[name.rfind('_') + 1], nullptr, 10);
}

bool runs_before(const std::string &left, const std::string &right) {
  return priority_of(left) < priority_of(right);
}

offload_status_t read_pointer(Device &device, offload_module_t module, const std::string &name,
                              void *&value) {
  void *global = nullptr;
  const offload_status_t status = offload_module_global(module, name.c_str(), &global, nullptr);
  return status ? status
                : offload_memory_copy_now(device.handle(), static_cast<void *>(&value), global,
                                          sizeof value, OFFLOAD_COPY_TO_HOST, 0);
}

offload_status_t write_pointer(Device &device, offload_module_t module, const std::string &name,
                               void **value) {
  void *global = nullptr;
  const offload_status_t status = offload_module_global(module, name.c_str(), &global, nullptr);
  return status ? status
                : offload_memory_copy_now(device.handle(), global, static_cast<void *>(&value),
                                          sizeof value, OFFLOAD_COPY_TO_DEVICE, 0);
}

} // namespace

bool can_run(const Device &device, std::string_view image) {
  offload_binary_t binary = nullptr;
  if (binary_parse(image.data(), image.size(), &binary) != OFFLOAD_OK)
    return false;
  size_t index = 0;
  const offload_device_info_t &info = device.info();
  const offload_status_t status = binary_select(binary, info.triple, info.arch, &index);
  binary_destroy(binary);
  return status == OFFLOAD_OK;
}

NvptxFunctionArray::NvptxFunctionArray(std::string_view image, std::string phase)
    : phase_(std::move(phase)) {
  const std::string kernel = "nvptx$device$" + phase_, prefix = "__" + phase_ + "_array_object_";
  for (std::string &name : symbols_of(image)) {
    has_kernel_ |= name == kernel;
    if (name.compare(0, prefix.size(), prefix) != 0)
      continue;
    // Not stable_sort, on which clang warns with libstdc++ 12.
    const auto place = std::upper_bound(pointers_.begin(), pointers_.end(), name, runs_before);
    pointers_.insert(place, std::move(name));
  }
}

offload_status_t NvptxFunctionArray::run(Device &device, offload_module_t module) const {
  if (!has_kernel_ || pointers_.empty())
    return OFFLOAD_OK;
  void *array = nullptr;
  const size_t size = pointers_.size() * sizeof(void *);
  if (const offload_status_t status = device.allocate(size, OFFLOAD_MEMORY_DEVICE, nullptr, array))
    return status;
  const offload_status_t status = run_from(static_cast<void **>(array), device, module);
  const offload_status_t freed = offload_memory_free(device.handle(), array, nullptr);
  return status ? status : freed;
}

offload_status_t NvptxFunctionArray::run_from(void **array, Device &device,
                                              offload_module_t module) const {
  std::vector<void *> functions(pointers_.size());
  for (size_t i = 0; i < functions.size(); ++i)
    if (const offload_status_t status = read_pointer(device, module, pointers_[i], functions[i]))
      return status;

  const std::string bound = "__" + phase_ + "_array_", name = "nvptx$device$" + phase_;
  offload_kernel_t kernel = nullptr;
  offload_status_t status = offload_memory_copy_now(
      device.handle(), static_cast<void *>(array), static_cast<void *>(functions.data()),
      functions.size() * sizeof(void *), OFFLOAD_COPY_TO_DEVICE, 0);
  status = status ? status : write_pointer(device, module, bound + "start", array);
  status = status ? status : write_pointer(device, module, bound + "end", array + functions.size());
  status = status ? status : offload_module_kernel(module, name.c_str(), &kernel);

  void *queue = nullptr;
  status = status ? status : device.launch(queue, kernel, {});
  const offload_status_t waited = queue ? device.synchronize(queue) : OFFLOAD_OK;
  return status ? status : waited;
}

} // namespace offload_plugin

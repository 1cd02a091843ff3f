#include "cuda_limits.h"

#include <dlfcn.h>

namespace offload_plugin {
namespace {

constexpr unsigned invalid_context = 201, not_found = 500;

template <typename... Arguments> unsigned call_driver(const char *name, Arguments... arguments) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!driver)
    return not_found;
  const auto function = reinterpret_cast<unsigned (*)(Arguments...)>(dlsym(driver, name));
  const unsigned code = function ? function(arguments...) : not_found;
  dlclose(driver);
  return code;
}

} // namespace

unsigned set_limit(const Device &device, CudaLimit limit, size_t size) {
  void *context = nullptr;
  if (offload_device_native(device.handle(), &context) != OFFLOAD_OK)
    return invalid_context;
  if (const unsigned code = call_driver("cuCtxPushCurrent_v2", context))
    return code;
  const unsigned code = call_driver("cuCtxSetLimit", limit, size);
  call_driver("cuCtxPopCurrent_v2", &context);
  return code;
}

} // namespace offload_plugin

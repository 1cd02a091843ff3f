// Modules and launches.

#include "core.hpp"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <sstream>
#include <unistd.h>

namespace sim {
namespace {

// The driver's lock is let go meanwhile: a constructor that holds the loader's may be calling.
void *stand_in_symbol(const std::string &name) {
  const char *const path = std::getenv("SIM_KERNELS");
  world().mutex.unlock();
  void *const library = path ? dlopen(path, RTLD_NOW) : nullptr;
  void *const symbol = library ? dlsym(library, name.c_str()) : nullptr;
  world().mutex.lock();
  if (path && !library)
    violation(std::string("SIM_KERNELS does not load: ") + path);
  return symbol;
}

Module &live_module(Handle handle) {
  Module &module = find(world().modules, handle, "module");
  check_owner(module.device, "module");
  return module;
}

void *global_of(const sim_launch_t *launch, const char *name) {
  return reinterpret_cast<void *>(static_cast<const Module *>(launch->module)->globals.at(name));
}

std::vector<std::string> copy_arguments(const Kernel &kernel, void *const *pointers,
                                        const void *packed) {
  std::vector<std::string> values;
  std::size_t offset = 0;
  for (const std::size_t size : kernel.parameters.value_or(std::vector<std::size_t>())) {
    require(pointers || packed, InvalidValue);
    const std::size_t alignment = std::min<std::size_t>(size & -size, 8);
    offset = (offset + alignment - 1) / alignment * alignment;
    const void *value =
        pointers ? pointers[values.size()] : static_cast<const char *>(packed) + offset;
    values.emplace_back(static_cast<const char *>(value), size);
    offset += size;
  }
  return values;
}

} // namespace

Handle module_load(Image image) {
  Module module{live_device(), std::move(image), {}, {}, {}, {}};
  if (is_openmp(module)) {
    openmp_load(module);
    module.code = code_load(module.image);
  }
  for (const auto &[name, contents] : module.image.globals) {
    std::uintptr_t &address = module.globals[name] = code_variable(module.code, name);
    if (address != 0) {
      world().blocks[address] = {module.device, Memory::Global, contents.size(), {}, true};
    } else {
      address = allocate(Memory::Global, std::max<std::size_t>(contents.size(), 1));
      contents.copy(reinterpret_cast<char *>(address), contents.size());
    }
  }
  return world().modules.emplace(new_handle(), std::move(module)).first->first;
}

void module_unload(Handle handle) {
  const Module &module = live_module(handle);
  for (const auto &[stream, position] : module.launches) {
    if (!host_has_seen(stream, position)) {
      insist(false, "a module is unloaded while its kernels may be running");
      device_finish(module.device);
    }
  }
  for (const auto &[name, address] : module.globals)
    forget(address);
  for (const auto &[name, kernel] : module.kernels)
    world().kernels.erase(kernel);
  const DeviceCode code = module.code;
  world().modules.erase(handle);
  code_unload(code);
}

Handle module_kernel(Handle handle, const char *name) {
  Module &module = live_module(handle);
  require(module.image.kernels.count(name) != 0, NotFound);
  Handle &known = module.kernels[name];
  if (known == 0) {
    Kernel kernel{handle, name, module.image.kernels[name]};
    kernel.stand_in = reinterpret_cast<decltype(kernel.stand_in)>(stand_in_symbol(name));
    const auto *size = static_cast<const size_t *>(stand_in_symbol(kernel.name + "_parameters"));
    if (!kernel.parameters && size)
      for (auto &sizes = kernel.parameters.emplace(); *size != 0; size++)
        sizes.push_back(*size);
    world().kernels[known = new_handle()] = kernel;
  }
  return known;
}

std::pair<std::uintptr_t, std::size_t> module_global(Handle handle, const char *name) {
  Module &module = live_module(handle);
  require(module.globals.count(name) != 0, NotFound);
  return {module.globals[name], module.image.globals[name].size()};
}

Kernel &live_kernel(Handle handle) {
  Kernel &kernel = find(world().kernels, handle, "kernel");
  live_module(kernel.module);
  return kernel;
}

unsigned max_threads(const Kernel &kernel) {
  const Module &module = world().modules.at(kernel.module);
  const auto bound = module.image.max_threads.find(kernel.name);
  return is_openmp(module) && bound != module.image.max_threads.end() ? bound->second : MaxThreads;
}

void launch(Handle handle, Handle stream_handle, sim_launch_t launch, const void *packed) {
  const Kernel &kernel = live_kernel(handle);
  Module &module = live_module(kernel.module);
  const auto stream = live_stream(stream_handle);
  const auto &[gx, gy, gz] = launch.grid;
  const auto &[bx, by, bz] = launch.block;
  require(gx != 0 && gy != 0 && gz != 0 && bx != 0 && by != 0 && bz != 0, InvalidValue);
  require(!(launch.arguments && packed) && module.device == stream->device, InvalidValue);
  require(bx * by * bz <= max_threads(kernel), IsHip ? LaunchFailed : InvalidValue);

  const bool is_region = is_openmp(module);
  if (is_region)
    openmp_launch(module, kernel.name);

  std::ostringstream line;
  line << "launch " << kernel.name << " grid=" << gx << ',' << gy << ',' << gz << " block=" << bx
       << ',' << by << ',' << bz << " shared=" << launch.shared_memory << std::hex;
  auto values = copy_arguments(kernel, launch.arguments, packed);
  for (const std::string &value : values) {
    std::uintptr_t word = 0;
    std::memcpy(&word, value.data(), std::min(value.size(), sizeof word));
    if (value.size() == sizeof word && touch_block(*stream, word, is_region))
      line << " pointer";
    else
      line << " 0x" << word;
  }
  launch.global = global_of;
  launch.module = &module;
  module.launches[stream->handle] = stream->added + 1;
  enqueue(stream,
          {[=, text = line.str(), name = kernel.name, stand_in = kernel.stand_in](int) mutable {
            std::vector<void *> pointers;
            pointers.reserve(values.size());
            for (std::string &value : values)
              pointers.push_back(value.data());
            launch.arguments = pointers.data();
            log(text);
            static const auto duration = static_cast<useconds_t>(setting("SIM_KERNEL_US", 0));
            if (duration != 0)
              usleep(duration);
            if (stand_in)
              stand_in(&launch);
            else if (is_region)
              code_run(*static_cast<const Module *>(launch.module), name, launch, values.size());
          }});
}

} // namespace sim

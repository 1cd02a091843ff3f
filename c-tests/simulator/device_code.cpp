// Finds, loads and runs an OpenMP image's own code, which executor/retarget.py has compiled.

#include "core.hpp"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <unistd.h>

namespace sim {
namespace {

template <class Row> const Row *row_named(const Row *row, const std::string &name) {
  while (row->name && row->name != name)
    row++;
  return row->name ? row : nullptr;
}

// Each module has variables of its own, so the loader is given a new file each time.
void *open_a_copy(const std::string &path) {
  std::string copy = path + ".XXXXXX";
  const int file = mkstemp(copy.data());
  if (file < 0)
    violation("the folder SIM_DEVICE_CODE cannot be written");
  close(file);
  std::filesystem::copy_file(path, copy, std::filesystem::copy_options::overwrite_existing);
  void *const library = dlopen(copy.c_str(), RTLD_NOW);
  unlink(copy.c_str());
  if (!library)
    violation(std::string("the device code does not load: ") + dlerror());
  return library;
}

} // namespace

DeviceCode code_load(const Image &image) {
  const char *const folder = std::getenv("SIM_DEVICE_CODE");
  if (!folder)
    return {};
  const std::string path = std::string(folder) + "/" + std::to_string(image.fingerprint) + ".so";
  if (access(path.c_str(), F_OK) != 0)
    violation("the image has no device code at " + path);
  // A constructor that holds the loader's lock may be calling the driver.
  world().mutex.unlock();
  void *const library = open_a_copy(path);
  const DeviceCode code{library, static_cast<const Program *>(dlsym(library, "sim_program")),
                        reinterpret_cast<decltype(sim_execute) *>(dlsym(library, "sim_execute"))};
  world().mutex.lock();
  return code;
}

void code_unload(DeviceCode code) {
  if (!code.library)
    return;
  world().mutex.unlock();
  dlclose(code.library);
  world().mutex.lock();
}

std::uintptr_t code_variable(const DeviceCode &code, std::string name) {
  if (!code.program)
    return 0;
  // PTX has no dots in its names.
  for (std::size_t at; (at = name.find("_$_")) != std::string::npos;)
    name.replace(at, 3, ".");
  const auto *const variable = row_named(code.program->variables, name);
  return variable ? number(variable->address) : 0;
}

void code_run(const Module &module, const std::string &kernel, sim_launch_t launch,
              std::size_t argument_count) {
  std::unique_lock lock(world().mutex);
  openmp_start(module, kernel, launch);
  const Program *const program = module.code.program;
  if (!program)
    return;
  Device &own = world().devices[module.device];
  Grid grid{program,
            row_named(program->kernels, kernel),
            launch.grid,
            launch.block,
            launch.shared_memory,
            own.heap_limit,
            {}};
  if (!grid.kernel || argument_count > std::size(grid.arguments))
    violation("the executor cannot run " + kernel);
  for (std::size_t at = 0; at < argument_count; at++)
    std::memcpy(&grid.arguments[at], launch.arguments[at], sizeof grid.arguments[at]);

  own.executing_kernels++;
  lock.unlock();
  const Outcome outcome = module.code.execute(grid);
  lock.lock();
  own.executing_kernels--;
  lock.unlock();

  if (outcome == Outcome::Deadlocked)
    violation("the threads of a block wait for each other for ever, in " + kernel);
  if (outcome == Outcome::OverranSharedMemory)
    violation("more dynamic shared memory is written than the launch has, in " + kernel);
  if (outcome == Outcome::Trapped)
    sim_fault(module.device, LaunchFailed);
}

} // namespace sim

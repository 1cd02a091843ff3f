// What clang's OpenMP images need of the host, where running their code on this processor would not
// show a breach: HIP's own habits, and the bounds of memory.

#include "core.hpp"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace sim {
namespace {

struct KernelEnvironment {
  std::uint8_t has_state_machine, may_nest, mode;
  std::int32_t min_threads, max_threads, min_teams, max_teams, record_size, record_count;
};

struct LaunchEnvironment {
  std::uint32_t rounds_done, teams_done;
  std::uintptr_t buffer;
};

template <class T> const T *variable(const Module &module, const std::string &name) {
  const auto found = module.globals.find(name);
  return found == module.globals.end() ? nullptr : reinterpret_cast<const T *>(found->second);
}

// The image measures the heap's end from the address of its own variable.
void check_heap(const Module &module) {
  const auto *pool = variable<std::uintptr_t>(module, "__omp_rtl_device_memory_pool");
  if (!IsHip || !pool)
    return;
  const std::uintptr_t start = pool[0], end = number(pool) + pool[1];
  insist(start < end && is_in_block(start, end - start), "the heap does not lie in a block");
}

void check_reduction(const KernelEnvironment &kernel, const sim_launch_t &launch) {
  const auto *own = *static_cast<const LaunchEnvironment *const *>(launch.arguments[0]);
  insist(is_in_block(number(own), sizeof *own), "a reduction has no launch environment");
  const std::size_t records = std::min<std::size_t>(launch.grid[0], kernel.record_count);
  insist(is_in_block(own->buffer, records * kernel.record_size),
         "a reduction's buffer is too small");
}

// Makes a mistake on the runtime's behalf, so that a test can see its program notice.
void sabotage(const Module &module, const KernelEnvironment &kernel, sim_launch_t &launch) {
  constexpr int Generic = 1;
  constexpr const char *DeviceEnvironment = "__omp_rtl_device_environment";
  const std::string_view mistake = std::getenv("SIM_SABOTAGE") ?: "";
  if (mistake == "block" && kernel.mode == Generic)
    launch.block[0] = 8;
  if (mistake == "environment")
    std::fill_n(reinterpret_cast<char *>(module.globals.at(DeviceEnvironment)),
                module.image.globals.at(DeviceEnvironment).size(), 0);
  if (mistake == "counter" && kernel.record_size != 0)
    (*static_cast<LaunchEnvironment *const *>(launch.arguments[0]))->teams_done = 1;
}

} // namespace

bool is_openmp(const Module &module) {
  const auto is_region = [](const auto &kernel) {
    return kernel.first.rfind("__omp_offloading_", 0) == 0;
  };
  return std::any_of(module.image.kernels.begin(), module.image.kernels.end(), is_region);
}

void openmp_load(Module &module) {
  for (const auto &[name, kernel] : module.image.amd_kernels) {
    insist(kernel.kind != "init" && kernel.kind != "fini",
           "HIP runs constructors within the load, before the device environment is written");
    module.image.kernels[name] = kernel.parameters;
  }
  insist(!IsHip || module.image.clang_release < 22 || module.image.amd_code_object > 4,
         "code object version 4 from clang 22 gives wrong results");
}

void openmp_launch(const Module &module, const std::string &name) {
  constexpr int IllegalState = 401;
  if (!IsHip)
    return;
  const AmdKernel &kernel = module.image.amd_kernels.at(name);
  require(!kernel.lists_hostcall || setting("SIM_PCIE_ATOMICS", 1) != 0, IllegalState);
  insist(!kernel.has_dynamic_stack || device(module.device).stack_limit >= 16 << 10,
         "a kernel with a dynamic stack has less than 16 KiB");
}

void openmp_start(const Module &module, const std::string &kernel, sim_launch_t &launch) {
  check_heap(module);
  const auto *environment = variable<KernelEnvironment>(module, kernel + "_kernel_environment");
  if (environment && environment->record_size != 0)
    check_reduction(*environment, launch);
  if (environment)
    sabotage(module, *environment, launch);
}

} // namespace sim

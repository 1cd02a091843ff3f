// What the device code of clang's OpenMP images needs of the host. On a GPU a breach is a hang or a
// wrong result, and no error.

#include "core.hpp"

#include <algorithm>
#include <cstring>

namespace sim {
namespace {

constexpr const char *DeviceEnvironmentName = "__omp_rtl_device_environment";

struct DeviceEnvironment {
  std::uint32_t debug_flags, device_count, device_number, dynamic_shared_memory;
  std::uint64_t timer_rate;
  const std::array<std::uintptr_t, 2> *indirect_table;
  std::uint64_t indirect_count, parallelism;
};

struct KernelEnvironment {
  std::uint8_t has_state_machine, may_nest, mode;
  std::int32_t min_threads, max_threads, min_teams, max_teams, record_size, record_count;
};

struct LaunchEnvironment {
  std::uint64_t counters;
  std::uintptr_t buffer;
};

template <class T> const T *variable(const Module &module, const std::string &name) {
  const auto found = module.globals.find(name);
  return found == module.globals.end() ? nullptr : reinterpret_cast<const T *>(found->second);
}

bool is_of_phase(const std::string &kernel, const std::string &phase) {
  return kernel == "amdgcn.device." + phase || kernel == "nvptx$device$" + phase;
}

bool has_phase(const Module &module, const std::string &phase) {
  return std::any_of(module.image.kernels.begin(), module.image.kernels.end(),
                     [&](const auto &kernel) { return is_of_phase(kernel.first, phase); });
}

void check_device_environment(const Module &module) {
  const auto *own = variable<DeviceEnvironment>(module, DeviceEnvironmentName);
  if (!own)
    return;
  insist(own->device_count != 0, "the device environment is not written");
  insist(own->timer_rate == (IsHip ? 100'000'000 : 1'000'000'000), "the timer's rate is wrong");
  insist(own->parallelism == (IsHip ? 104 * 32 : 108 * 64), "the hardware parallelism is wrong");
  const auto *table = own->indirect_table;
  insist(!table || (is_in_block(number(table), own->indirect_count * sizeof *table) &&
                    std::is_sorted(table, table + own->indirect_count)),
         "the table of indirect functions is not on the device, or not sorted");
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
  insist(own->counters == 0, "a reduction's counters are not zero");
  insist(is_in_block(own->buffer, records * kernel.record_size),
         "a reduction's buffer is too small");
}

void check_phases(Module &module, const std::string &kernel) {
  const bool is_init = is_of_phase(kernel, "init");
  insist(!is_init || !module.is_constructed, "constructors run twice");
  module.is_constructed |= is_init;
  insist(module.is_constructed || !has_phase(module, "init"), "a kernel runs before constructors");
  insist(!module.is_destroyed, "a kernel runs after destructors");
  module.is_destroyed = is_of_phase(kernel, "fini");
}

void check_amd_launch(const Module &module, const std::string &name, const sim_launch_t &launch) {
  constexpr int IllegalState = 401, LaunchFailure = 719, Generic = 1, Wavefront = 64;
  const AmdKernel &kernel = module.image.amd_kernels.at(name);
  const auto *environment = variable<KernelEnvironment>(module, name + "_kernel_environment");
  const unsigned threads = launch.block[0] * launch.block[1] * launch.block[2];
  require(threads <= kernel.max_threads, LaunchFailure);
  require(!kernel.lists_hostcall || setting("SIM_PCIE_ATOMICS", 1) != 0, IllegalState);
  insist(!kernel.has_dynamic_stack || device(module.device).stack_limit >= 16 << 10,
         "a kernel with a dynamic stack has less than 16 KiB");
  // Clang 22's code gets by with the main thread's wavefront alone.
  const unsigned fewest = module.image.clang_release < 22 ? 2 * Wavefront : Wavefront;
  insist(!environment || environment->mode != Generic || threads >= fewest,
         "a generic block has too few wavefronts");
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
  twin_load(module);
}

void openmp_unload(const Module &module) {
  insist(!module.is_constructed || module.is_destroyed || !has_phase(module, "fini"),
         "a module is unloaded before its destructors have run");
}

void openmp_launch(Module &module, const std::string &kernel, const sim_launch_t &launch) {
  if (IsHip)
    check_amd_launch(module, kernel, launch);
  check_phases(module, kernel);
}

void openmp_run(const Module &module, const std::string &kernel, const sim_launch_t &launch,
                std::size_t argument_count) {
  {
    const std::scoped_lock lock(world().mutex);
    check_device_environment(module);
    check_heap(module);
    const auto *environment = variable<KernelEnvironment>(module, kernel + "_kernel_environment");
    if (environment && environment->record_size != 0)
      check_reduction(*environment, launch);
  }
  if (is_of_phase(kernel, "init"))
    twin_construct(module);
  else
    twin_run(module, kernel, launch, argument_count);
}

} // namespace sim

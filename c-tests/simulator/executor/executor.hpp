// What the driver sees of the executor, which runs a GPU image's own code on this processor.

#pragma once

#include <cstddef>
#include <cstdint>

namespace sim {

// retarget.py writes these tables into each library, as `sim_program`. A null name ends a table.
struct Program {
  struct Kernel {
    const char *name;
    void (*code)();
    // The row of AMD's table of shared variables.
    std::uint64_t id;
  };
  struct Variable {
    const char *name;
    char *address;
  };
  const Kernel *kernels;
  const Variable *variables;
  // The static shared variables come first.
  char *shared, *dynamic_shared, *shared_end;
  std::uint64_t warp_size;
};

struct Grid {
  const Program *program;
  const Program::Kernel *kernel;
  const std::uint32_t *blocks, *threads;
  std::size_t dynamic_shared_size, heap_size;
  // OpenMP passes each argument as one word.
  std::uint64_t arguments[64];
};

enum class Outcome : std::uint8_t { Finished, Trapped, Deadlocked, OverranSharedMemory };

} // namespace sim

extern "C" sim::Outcome sim_execute(const sim::Grid &grid);

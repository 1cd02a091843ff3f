// What device code can ask of the scheduler. Each function concerns the calling GPU thread.

#pragma once

#include "executor.hpp"

#pragma GCC visibility push(hidden)
namespace sim {

// A bit for each lane of a warp.
using Lanes = std::uint64_t;

const Grid &grid();
std::uint32_t block_index(int side);
std::uint32_t thread_index(int side);
std::uint32_t lane();
bool is_shared(const char *address);

// Lets the other threads run.
void yield();
// For a thread that spins, perhaps for a thread of the host that needs this core.
void let_the_host_run();
[[noreturn]] void end_thread();
[[noreturn]] void trap();

// Waits until `count` threads, in whole warps, have reached the barrier.
constexpr std::uint32_t WholeBlock = 0;
void barrier(std::uint32_t id, std::uint32_t count);

// Offers a value to the `expected` lanes and waits for them. Returns the lanes that came.
// `Converged` expects those that reach the same call by the same path.
constexpr Lanes Converged = 0;
Lanes meet(Lanes expected, std::uint32_t value = 0);
// What a lane offered at the meeting that has just ended.
std::uint32_t offer_of(std::uint32_t lane);
// The lanes of a meeting whose predicate holds. Only the lowest bit of an `i1` is defined.
Lanes ballot(Lanes expected, std::uint32_t predicate);

std::uint64_t nanoseconds();

} // namespace sim
#pragma GCC visibility pop

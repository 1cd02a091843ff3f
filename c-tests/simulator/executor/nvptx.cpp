// NVIDIA's intrinsics. `llvm.nvvm.a.b` arrives here as `nvvm_a_b`.

#include "threads.hpp"

#include <cstring>

using namespace sim;
using std::uint32_t, std::uint64_t;

namespace {

// `bounds` has the mask of a segment's lanes in its second byte, and the last lane in its first.
uint32_t shuffle(uint32_t mask, uint32_t value, uint32_t source, uint32_t bounds) {
  constexpr uint32_t Undefined = 0x5b5b5b5b;
  const uint32_t segment = bounds >> 8 & 31, last = (lane() & segment) | (bounds & 31 & ~segment);
  const Lanes met = meet(mask, value);
  if (source > last)
    return value;
  return (met >> source & 1) != 0 ? offer_of(source) : Undefined;
}

} // namespace

extern "C" {

#define SIDE(name, side)                                                                           \
  uint32_t nvvm_read_ptx_sreg_tid_##name() { return thread_index(side); }                          \
  uint32_t nvvm_read_ptx_sreg_ntid_##name() { return grid().threads[side]; }                       \
  uint32_t nvvm_read_ptx_sreg_ctaid_##name() { return block_index(side); }                         \
  uint32_t nvvm_read_ptx_sreg_nctaid_##name() { return grid().blocks[side]; }
SIDE(x, 0)
SIDE(y, 1)
SIDE(z, 2)

uint32_t nvvm_read_ptx_sreg_warpsize() { return 32; }
uint32_t nvvm_read_ptx_sreg_smid() { return block_index(0) % 108; }
uint32_t nvvm_read_ptx_sreg_laneid() { return lane(); }
uint32_t nvvm_read_ptx_sreg_lanemask_lt() { return (1U << lane()) - 1; }
uint32_t nvvm_read_ptx_sreg_lanemask_gt() { return ~1U << lane(); }
uint32_t nvvm_reflect(const char *name) { return std::strcmp(name, "__CUDA_ARCH") == 0 ? 800 : 0; }
bool nvvm_isspacep_shared(const char *address) { return is_shared(address); }

uint64_t nvvm_read_ptx_sreg_globaltimer() { return nanoseconds(); }
uint64_t nvvm_readsteadycounter() { return nanoseconds(); }
// A thread that waits for a lock reads the clock.
uint32_t nvvm_read_ptx_sreg_clock() {
  yield();
  return nanoseconds();
}
void nvvm_nanosleep() { yield(); }
void nvvm_exit() { end_thread(); }
void nvvm_trap() { trap(); }

// All fibers share one thread of the host, and so see one order of memory.
void nvvm_membar_cta() {}
void nvvm_membar_gl() {}
// LLVM's libc counts on a warp having converged by the fence with which it hands data to the host.
void nvvm_membar_sys() { meet(Converged); }

void nvvm_barrier_cta_sync_count(uint32_t id, uint32_t count) { barrier(id, count); }
void nvvm_barrier_cta_sync_all(uint32_t id) { barrier(id, WholeBlock); }
void nvvm_barrier_cta_sync_aligned_all(uint32_t id) { barrier(id, WholeBlock); }

uint32_t nvvm_activemask() { return meet(Converged); }
void nvvm_bar_warp_sync(uint32_t mask) { meet(mask); }
uint32_t nvvm_vote_ballot_sync(uint32_t mask, uint32_t vote) { return ballot(mask, vote); }

uint32_t nvvm_shfl_sync_idx_i32(uint32_t mask, uint32_t value, uint32_t index, uint32_t bounds) {
  const uint32_t segment = bounds >> 8 & 31;
  return shuffle(mask, value, (lane() & segment) | (index & 31 & ~segment), bounds);
}
uint32_t nvvm_shfl_sync_down_i32(uint32_t mask, uint32_t value, uint32_t step, uint32_t bounds) {
  return shuffle(mask, value, lane() + (step & 31), bounds);
}
}

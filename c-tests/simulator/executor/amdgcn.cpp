// AMD's intrinsics. `llvm.amdgcn.a.b` arrives here as `amdgcn_a_b`.
//
// The lanes of a wavefront run in lockstep, and code relies on that with no instruction to show it.
// So each intrinsic that concerns other lanes, and each fence, is a point where they converge.

#include "threads.hpp"

using namespace sim;
using std::uint16_t, std::uint32_t, std::uint64_t;

namespace {

uint32_t count_lower_lanes(Lanes lanes) {
  return __builtin_popcountll(lanes & ((Lanes{1} << lane()) - 1));
}

} // namespace

extern "C" {

#define SIDE(name, side)                                                                           \
  uint32_t amdgcn_workitem_id_##name() { return thread_index(side); }                              \
  uint32_t amdgcn_workgroup_id_##name() { return block_index(side); }
SIDE(x, 0)
SIDE(y, 1)
SIDE(z, 2)

// The start of HSA's dispatch packet.
const void *amdgcn_dispatch_ptr() {
  alignas(64) static struct {
    uint16_t header, setup, block[3], reserved;
    uint32_t grid_in_threads[3];
  } packet;
  for (int side = 0; side < 3; side++) {
    packet.block[side] = grid().threads[side];
    packet.grid_in_threads[side] = grid().blocks[side] * grid().threads[side];
  }
  return &packet;
}

// The hidden arguments of code object versions 5 and 6.
const void *amdgcn_implicitarg_ptr() {
  alignas(64) static struct {
    uint32_t blocks[3];
    uint16_t block[3];
    char others[238];
  } arguments;
  for (int side = 0; side < 3; side++) {
    arguments.blocks[side] = grid().blocks[side];
    arguments.block[side] = grid().threads[side];
  }
  return &arguments;
}

uint32_t amdgcn_wavefrontsize() { return 64; }
uint32_t amdgcn_lds_kernel_id() { return grid().kernel->id; }
bool amdgcn_is_shared(const char *address) { return is_shared(address); }
uint32_t amdgcn_mbcnt_lo(uint32_t mask, uint32_t base) { return base + count_lower_lanes(mask); }
uint32_t amdgcn_mbcnt_hi(uint32_t mask, uint32_t base) {
  return base + count_lower_lanes(Lanes{mask} << 32);
}

// The clock has 100 MHz.
uint64_t amdgcn_s_memrealtime() { return nanoseconds() / 10; }
uint64_t amdgcn_readsteadycounter() { return nanoseconds() / 10; }
void amdgcn_endpgm() { end_thread(); }
void amdgcn_trap() { trap(); }

void amdgcn_s_barrier() { barrier(0, WholeBlock); }
void amdgcn_s_sleep() {
  let_the_host_run();
  meet(Converged);
}
void amdgcn_wave_barrier() { meet(Converged); }

uint64_t amdgcn_ballot_i64(uint32_t vote) { return ballot(Converged, vote); }
uint32_t amdgcn_readfirstlane_i32(uint32_t value) {
  return offer_of(__builtin_ctzll(meet(Converged, value)));
}
uint32_t amdgcn_ds_bpermute(uint32_t byte_offset, uint32_t value) {
  const uint32_t source = byte_offset / 4 % 64;
  return (meet(Converged, value) >> source & 1) != 0 ? offer_of(source) : 0;
}
}

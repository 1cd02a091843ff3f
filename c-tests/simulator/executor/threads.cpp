// Runs a grid one block at a time, with a fiber for each thread.

#include "threads.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <sys/mman.h>
#include <thread>
#include <utility>
#include <vector>

// `swapcontext` would make a system call for each of a test's millions of switches.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void **from, void *to);
asm(R"(
  .pushsection .text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace sim {
namespace {

constexpr std::size_t MaxThreads = 1024, StackSize = 256 << 10, PageSize = 4096;
constexpr char Poison = 0x5b;

enum class State : std::uint8_t { Ready, AtBarrier, AtMeeting, Ended };

struct Thread {
  void *stack_pointer;
  State state;
  std::uint32_t barrier_id, barrier_count;
  Lanes expected, met;
  // The second stays readable while the thread goes on to its next meeting.
  std::uint32_t offer, published_offer;
  // The return addresses on its stack, outermost first.
  std::vector<void *> path;
};

struct Block {
  const Grid *grid;
  std::array<std::uint32_t, 3> index;
  std::array<Thread, MaxThreads> threads;
  Thread *current, *end;
  void *scheduler;
  bool has_trapped;
};
// It is never destroyed, since a kernel may be running at exit.
Block &block = *new Block; // NOLINT(bugprone-throwing-static-initialization)

std::uint32_t warp_size() { return block.grid->program->warp_size; }
std::uint32_t thread_number() { return block.current - block.threads.data(); }

void suspend(State state) {
  block.current->state = state;
  switch_stack(&block.current->stack_pointer, block.scheduler);
}

template <std::size_t... Index> void call_kernel(std::index_sequence<Index...>) {
  reinterpret_cast<void (*)(decltype(Index)...)>(block.grid->kernel->code)(
      block.grid->arguments[Index]...);
}

void thread_main() {
  call_kernel(std::make_index_sequence<std::extent_v<decltype(Grid::arguments)>>());
  end_thread();
}

// Each stack has a guard page below it.
char *map_stacks() {
  void *const mapping = mmap(nullptr, MaxThreads * StackSize, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    std::perror("simulator: mapping the stacks of GPU threads");
    std::abort();
  }
  auto *const stacks = static_cast<char *>(mapping);
  for (std::size_t number = 0; number < MaxThreads; number++)
    mprotect(stacks + number * StackSize, PageSize, PROT_NONE);
  return stacks;
}

void start_thread(std::size_t number) {
  // What `switch_stack` pops. A null frame pointer ends the walk in `find_path`.
  struct FirstFrame {
    void *registers[6];
    void (*entry)();
    void *return_address;
  };
  static char *const stacks = map_stacks();
  // The stagger keeps the stacks out of each other's cache sets.
  char *const top = stacks + (number + 1) * StackSize - number % 32 * 128;
  block.threads[number].stack_pointer =
      new (top - sizeof(FirstFrame)) FirstFrame{{}, thread_main, nullptr};
  block.threads[number].state = State::Ready;
}

void find_path(std::vector<void *> &path) {
  path.clear();
  for (auto *frame = static_cast<void **>(__builtin_frame_address(0)); frame;
       frame = static_cast<void **>(frame[0]))
    path.push_back(frame[1]);
  std::reverse(path.begin(), path.end());
}

class Warp {
public:
  explicit Warp(Thread *first)
      : first_(first), size_(std::min<std::size_t>(warp_size(), block.end - first)) {}

  template <class Predicate> Lanes where(Predicate holds) const {
    Lanes lanes = 0;
    for (std::size_t lane = 0; lane < size_; lane++)
      lanes |= Lanes{holds(first_[lane])} << lane;
    return lanes;
  }
  Lanes in(State state) const {
    return where([=](const Thread &thread) { return thread.state == state; });
  }

  // Ends at most one meeting, and says whether it did.
  bool end_a_meeting() const {
    const Lanes waiting = in(State::AtMeeting);
    if (waiting == 0)
      return false;
    const Lanes live = where([](const Thread &thread) { return thread.state != State::Ended; });
    const Thread *earliest = nullptr;
    Lanes incomplete = 0;
    for (Lanes left = waiting; left != 0; left &= left - 1) {
      const Thread &own = first_[__builtin_ctzll(left)];
      if (own.expected == Converged) {
        earliest = !earliest || own.path < earliest->path ? &own : earliest;
        continue;
      }
      incomplete = waiting & where([&](auto &other) { return other.expected == own.expected; });
      if ((own.expected & live & ~incomplete) == 0)
        return release(incomplete);
    }
    // The lanes that are earliest in the code go first, so that they catch up with the others.
    if (earliest)
      return release(waiting & where([&](const Thread &other) {
                       return other.expected == Converged && other.path == earliest->path;
                     }));
    // LLVM's runtime names all lanes in a shuffle, even if some wait at the block's barrier.
    return in(State::Ready) == 0 && release(incomplete);
  }

private:
  bool release(Lanes lanes) const {
    for (Lanes left = lanes; left != 0; left &= left - 1) {
      Thread &thread = first_[__builtin_ctzll(left)];
      thread.state = State::Ready;
      thread.met = lanes;
      thread.published_offer = thread.offer;
    }
    return true;
  }

  Thread *first_;
  std::size_t size_;
};

// A barrier with a count counts each warp as full, once all its live lanes have come.
bool open_barrier(std::uint32_t id, std::uint32_t count) {
  const auto is_there = [=](const Thread &thread) {
    return thread.state == State::AtBarrier && thread.barrier_id == id;
  };
  std::uint32_t arrived = 0;
  for (Thread *first = block.threads.data(); first < block.end; first += warp_size()) {
    const Warp warp(first);
    const bool is_complete = warp.where([&](const Thread &thread) {
      return thread.state != State::Ended && !is_there(thread);
    }) == 0;
    if (!is_complete && count == WholeBlock)
      return false;
    arrived += is_complete && warp.where(is_there) != 0 ? warp_size() : 0;
  }
  if (arrived < count)
    return false;
  for (Thread *thread = block.threads.data(); thread < block.end; thread++)
    thread->state = is_there(*thread) ? State::Ready : thread->state;
  return true;
}

Outcome run_block() {
  constexpr std::size_t Barriers = 16;
  const Program &program = *block.grid->program;
  std::fill(program.shared, program.dynamic_shared + block.grid->dynamic_shared_size, Poison);
  for (Thread *thread = block.threads.data(); thread < block.end; thread++)
    start_thread(thread - block.threads.data());

  for (;;) {
    bool is_alive = false, can_go_on = false;
    std::array<const Thread *, Barriers> waiter_at{};
    for (block.current = block.threads.data(); block.current < block.end; block.current++) {
      const Thread &thread = *block.current;
      if (thread.state == State::Ready)
        switch_stack(&block.scheduler, thread.stack_pointer);
      if (std::exchange(block.has_trapped, false))
        return Outcome::Trapped;
      is_alive |= thread.state != State::Ended;
      can_go_on |= thread.state == State::Ready;
      if (thread.state == State::AtBarrier)
        waiter_at.at(thread.barrier_id) = &thread;
    }
    if (!is_alive)
      return Outcome::Finished;
    for (Thread *first = block.threads.data(); first < block.end; first += warp_size())
      can_go_on |= Warp(first).end_a_meeting();
    for (const Thread *waiter : waiter_at)
      can_go_on |= waiter && open_barrier(waiter->barrier_id, waiter->barrier_count);
    if (!can_go_on)
      return Outcome::Deadlocked;
  }
}

Outcome run_blocks() {
  auto &[x, y, z] = block.index;
  for (z = 0; z < block.grid->blocks[2]; z++)
    for (y = 0; y < block.grid->blocks[1]; y++)
      for (x = 0; x < block.grid->blocks[0]; x++)
        if (const Outcome outcome = run_block(); outcome != Outcome::Finished)
          return outcome;
  return Outcome::Finished;
}

} // namespace

const Grid &grid() { return *block.grid; }
std::uint32_t block_index(int side) { return block.index[side]; }
std::uint32_t lane() { return thread_number() % warp_size(); }

std::uint32_t thread_index(int side) {
  std::uint32_t number = thread_number();
  for (int lower = 0; lower < side; lower++)
    number /= grid().threads[lower];
  return number % grid().threads[side];
}

bool is_shared(const char *address) {
  return grid().program->shared <= address && address < grid().program->shared_end;
}

void yield() {
  let_the_host_run();
  suspend(State::Ready);
}

void let_the_host_run() {
  constexpr unsigned Interval = 256;
  static unsigned calls;
  if (++calls % Interval == 0)
    std::this_thread::yield();
}

void end_thread() {
  suspend(State::Ended);
  std::abort();
}

void trap() {
  block.has_trapped = true;
  end_thread();
}

void barrier(std::uint32_t id, std::uint32_t count) {
  block.current->barrier_id = id;
  block.current->barrier_count = count;
  suspend(State::AtBarrier);
}

Lanes meet(Lanes expected, std::uint32_t value) {
  Thread &own = *block.current;
  own.expected = expected;
  own.offer = value;
  if (expected == Converged)
    find_path(own.path);
  suspend(State::AtMeeting);
  return own.met;
}

std::uint32_t offer_of(std::uint32_t other) {
  return (block.current - lane() + other)->published_offer;
}

Lanes ballot(Lanes expected, std::uint32_t predicate) {
  Lanes votes = 0;
  for (Lanes left = meet(expected, predicate & 1); left != 0; left &= left - 1)
    votes |= Lanes{offer_of(__builtin_ctzll(left))} << __builtin_ctzll(left);
  return votes;
}

std::uint64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

} // namespace sim

sim::Outcome sim_execute(const sim::Grid &grid) {
  using namespace sim;
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  block.grid = &grid;
  block.end = block.threads.data() + grid.threads[0] * grid.threads[1] * grid.threads[2];
  // The page after the launch's dynamic shared memory must keep its poison.
  char *const guard = grid.program->dynamic_shared + grid.dynamic_shared_size;
  std::fill_n(guard, PageSize, Poison);
  const Outcome outcome = run_blocks();
  const bool is_intact = std::count(guard, guard + PageSize, Poison) == PageSize;
  return is_intact ? outcome : Outcome::OverranSharedMemory;
}

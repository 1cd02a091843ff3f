/* The memory cache on a device that is short of memory. */

#include "settings.h"
#include "spy.h"
#include "task.h"
#include "tour.h"

enum { MIB = 1 << 20 };

static rig_t rig;
static bool is_refusing;
static const char *refused;

/* The call that the trap is set for fails, as do its repeats, until the cache has been emptied. */
static offload_status_t refuse_while_cached(const char *function, size_t size) {
  static int blocks_then;
  (void)size;
  const bool may_need_memory = !strstr(function, "destroy") && !strstr(function, "free") &&
                               !strstr(function, "unload") && !strstr(function, "query") &&
                               !strstr(function, "synchronize") && !strstr(function, "elapsed");
  if (is_refusing && may_need_memory && is_trap_reached())
    refused = function, blocks_then = spy_blocks;
  if (refused && spy_blocks < blocks_then)
    is_refusing = false;
  return is_refusing && refused == function ? OFFLOAD_ERROR_OUT_OF_MEMORY : OFFLOAD_OK;
}

static void run_short_in_one_call(void) {
  tour_t tour = {0};
  start_with_small_pools();
  start_with_spy(refuse_while_cached);
  rig = open_device(0);
  while (!refused && !tour.is_over) {
    OK(offload_memory_free(rig.device, allocate(&rig, MIB, NULL), NULL));
    is_refusing = true;
    const offload_status_t status = take_step(&tour);
    check_status(HERE, tour.call, status, OFFLOAD_OK);
    is_refusing = false;
  }
  if (!refused)
    end_traps();
  finish_tour(&tour);
}

TEST(any_call_that_runs_out_of_memory_empties_the_cache_and_tries_again) {
  CHECK(for_each_trap(run_short_in_one_call) > 15);
}

static gate_t gate;
static atomic_bool is_freeing, is_full;

/* The device is full until the one cached block has gone, and that free is slow. */
static offload_status_t free_slowly(const char *function, size_t size) {
  (void)size;
  if (is_full && strcmp(function, "memory_free") == 0) {
    is_freeing = true;
    AWAIT(gate.is_open);
    is_full = false;
  }
  const bool needs_memory = !strcmp(function, "memory_alloc") || !strcmp(function, "module_load");
  return is_full && needs_memory ? OFFLOAD_ERROR_OUT_OF_MEMORY : OFFLOAD_OK;
}

static void allocate_a_little(void) { allocate(&rig, MIB, NULL); }
static void load(void) { load_kernels(&rig); }
static void trim(void) { OK(offload_memory_trim(rig.device, 0)); }

static void (*empties)(void), (*needs)(void);

static void need_memory_that_is_being_freed(void) {
  task_t emptier, other;
  start_with_spy(free_slowly);
  rig = open_device(0);
  OK(offload_memory_free(rig.device, allocate(&rig, 8 * MIB, NULL), NULL));
  is_full = true;
  start_task(&emptier, empties);
  AWAIT(is_freeing);
  start_task(&other, needs);
  await_stuck(&other);
  gate.is_open = true;
  finish_task(&emptier);
  finish_task(&other);
}

TEST(a_thread_does_not_fail_while_another_is_emptying_the_cache) {
  void (*const calls[])(void) = {allocate_a_little, load, trim};
  for (size_t first = 0; first < LENGTH(calls); first++) {
    for (size_t second = 0; calls[second] != trim; second++) {
      empties = calls[first], needs = calls[second];
      EQUAL(in_child(need_memory_that_is_being_freed), 0);
    }
  }
}

static size_t asked_of_backend;

static offload_status_t note_size(const char *function, size_t size) {
  (void)function;
  asked_of_backend = size ?: asked_of_backend;
  return OFFLOAD_OK;
}

TEST(rounding_adds_at_most_2_mib) {
  start_with_spy(note_size);
  rig = open_device(0);
  uint64_t seed = 1;
  for (size_t octave = MIB; octave <= (is_instrumented() ? 32 : 512) * MIB; octave *= 2) {
    for (int i = 0; i < 20; i++) {
      const size_t size = octave + (i < 2 ? (size_t)i : pick(&seed, octave));
      void *block = allocate(&rig, size, NULL);
      CHECK(size <= asked_of_backend && asked_of_backend <= size + 2 * MIB);
      OK(offload_memory_free(rig.device, block, NULL));
      trim();
    }
  }
}

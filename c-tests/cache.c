/* The memory cache, as the simulated driver sees it. */

#include "driver.h"

enum { KIB = 1 << 10, MIB = 1 << 20 };

static rig_t rig;

static void give_back(void *block, offload_stream_t stream) {
  OK(offload_memory_free(rig.device, block, stream));
}

static void touch(offload_stream_t stream, void *block) {
  OK(offload_memory_fill(stream, block, 1, "x", 1));
}

TEST(a_warm_alloc_and_free_calls_no_driver_at_any_size) {
  rig = open_device(0);
  for (uint32_t kind = OFFLOAD_MEMORY_DEVICE; kind <= OFFLOAD_MEMORY_PINNED; kind++) {
    for (size_t size = 1; size <= 32 * MIB; size *= 3) {
      const offload_alloc_options_t options = SIZED(offload_alloc_options_t, .kind = kind);
      void *cold, *warm;
      OK(offload_memory_alloc(rig.device, size, &options, &cold));
      give_back(cold, NULL);
      const uint64_t calls = sim_calls(NULL);
      OK(offload_memory_alloc(rig.device, size, &options, &warm));
      give_back(warm, NULL);
      CHECK(warm == cold && sim_calls(NULL) == calls);
    }
  }
  OK(offload_runtime_stop());
}

TEST(rounding_wastes_at_most_a_quarter) {
  rig = open_device(0);
  for (size_t size = 4 * KIB + 1; size < 8 * MIB; size += size / 7) {
    void *block = allocate(&rig, size, NULL);
    CHECK(sim_memory_in_use(0) <= size + size / 4);
    EQUAL(memory_stats(&rig).bytes_in_use, size);
    give_back(block, NULL);
    OK(offload_memory_trim(rig.device, 0));
  }
  OK(offload_runtime_stop());
}

TEST(a_busy_block_goes_to_its_own_stream_and_later_to_others) {
  rig = open_device(0);
  offload_stream_t own = take_stream(&rig), other = take_stream(&rig);
  void *block = allocate(&rig, MIB, NULL);
  sim_hold(0, true);
  touch(own, block);
  give_back(block, own);
  CHECK(allocate(&rig, MIB, other) != block && allocate(&rig, MIB, NULL) != block);
  CHECK(allocate(&rig, MIB, own) == block);
  give_back(block, NULL);
  CHECK(allocate(&rig, MIB, other) != block);
  sim_hold(0, false);
  /* Nobody synchronises: the cache has to ask. */
  AWAIT(allocate(&rig, MIB, other) == block);
  touch(other, block);
  OK(offload_runtime_stop());
}

TEST(the_budget_bounds_what_is_kept) {
  setenv("OFFLOAD_CACHE_BUDGET", "4M", 1);
  rig = open_device(0);
  void *blocks[10];
  for (size_t i = 0; i < LENGTH(blocks); i++)
    blocks[i] = allocate(&rig, i == 0 ? 8 * MIB : MIB, NULL);
  for (size_t i = 0; i < LENGTH(blocks); i++)
    give_back(blocks[i], NULL);
  const offload_memory_stats_t stats = memory_stats(&rig);
  CHECK(stats.budget == 4 * MIB && stats.bytes_cached == 4 * MIB && stats.misses == 10);
  EQUAL(sim_memory_in_use(0), 4 * MIB);
  OK(offload_memory_trim(rig.device, MIB));
  EQUAL(sim_memory_in_use(0), MIB);
  allocate(&rig, MIB, NULL);
  EQUAL(memory_stats(&rig).hits, 1);
  OK(offload_runtime_stop());
}

TEST(by_default_it_keeps_a_sixty_fourth_of_the_device) {
  unsetenv("OFFLOAD_CACHE_BUDGET");
  setenv("SIM_MEMORY", "0x8000000", 1);
  rig = open_device(0);
  void *blocks[10];
  for (size_t i = 0; i < LENGTH(blocks); i++)
    blocks[i] = allocate(&rig, i == 0 ? 30 * MIB : MIB, NULL);
  for (size_t i = 0; i < LENGTH(blocks); i++)
    give_back(blocks[i], NULL);
  EQUAL(sim_memory_in_use(0), 2 * MIB);
  OK(offload_runtime_stop());
}

static void check_threshold(const char *threshold, size_t kept) {
  setenv("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", threshold, 1);
  rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  for (size_t size = 8 * KIB; size <= 8 * KIB + 1; size++) {
    void *block = allocate(&rig, size, NULL);
    touch(stream, block);
    give_back(block, stream);
  }
  EQUAL(sim_memory_in_use(0), kept);
  OK(offload_runtime_stop());
}

TEST(libomptargets_threshold_is_honoured) { check_threshold("8192", 8 * KIB); }
TEST(a_threshold_of_0_turns_it_off) { check_threshold("0", 0); }

TEST(out_of_memory_empties_the_cache_then_fails_cleanly) {
  setenv("SIM_MEMORY", "0x1000000", 1);
  setenv("OFFLOAD_CACHE_BUDGET", "16M", 1);
  rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  void *block = allocate(&rig, 8 * MIB, NULL), *refused;
  touch(stream, block);
  give_back(block, stream);
  block = allocate(&rig, 15 * MIB, NULL);
  EQUAL(memory_stats(&rig).bytes_cached, 0);
  FAILS(OUT_OF_MEMORY, offload_memory_alloc(rig.device, 2 * MIB, NULL, &refused));
  SAYS(DRIVER_ALLOC);
  give_back(block, NULL);
  allocate(&rig, 2 * MIB, NULL);
  OK(offload_runtime_stop());
}

/* How much of the host's memory the cache keeps, with no setting. */

#include "device.h"

#include <sys/resource.h>

static const size_t KIB = 1 << 10, MIB = 1 << 20;

static void use_once(const rig_t *rig, size_t size) {
  OK(offload_memory_free(rig->device, allocate(rig, size, NULL), NULL));
}

TEST(it_keeps_at_most_twice_what_was_in_use_at_once) {
  const rig_t rig = open_device(0);
  for (size_t size = 100 * KIB; size < 4 * MIB; size += size / 20) {
    use_once(&rig, size);
    const size_t cached = memory_stats(&rig).bytes_cached;
    CHECK(size <= cached && cached <= 2 * size);
  }
}

TEST(a_setting_raises_that) {
  setenv("OFFLOAD_CACHE_BUDGET", "1G", 1);
  const rig_t rig = open_device(0);
  for (size_t size = 64 * MIB; size <= 128 * MIB; size += 32 * MIB)
    use_once(&rig, size);
  EQUAL(memory_stats(&rig).bytes_cached, (64 + 96 + 128) * MIB);
}

TEST(a_working_set_of_tiny_aligned_blocks_stays_warm) {
  const rig_t rig = open_device(0);
  const offload_alloc_options_t options = SIZED(offload_alloc_options_t, .alignment = 4096);
  static void *blocks[1000];
  for (int round = 0; round < 3; round++) {
    for (size_t i = 0; i < LENGTH(blocks); i++)
      OK(offload_memory_alloc(rig.device, 8, &options, &blocks[i]));
    for (size_t i = 0; i < LENGTH(blocks); i++)
      OK(offload_memory_free(rig.device, blocks[i], NULL));
  }
  EQUAL(memory_stats(&rig).misses, LENGTH(blocks));
}

TEST(the_hosts_devices_share_at_most_256_mib) {
  setenv("OFFLOAD_HOST_DEVICES", "4", 1);
  const rig_t rig = open_device(3);
  const size_t budget = memory_stats(&rig).budget;
  CHECK(0 < budget && budget <= 64 * MIB && budget <= rig.info.total_memory / 64 / 4);
  use_once(&rig, budget + 1);
  EQUAL(memory_stats(&rig).bytes_cached, 0);
}

TEST(it_keeps_a_sixty_fourth_of_what_the_process_may_use) {
  const struct rlimit limit = {1024 * MIB, 1024 * MIB};
  EQUAL(setrlimit(RLIMIT_AS, &limit), 0);
  const rig_t rig = open_device(0);
  EQUAL(memory_stats(&rig).budget, 16 * MIB);
}

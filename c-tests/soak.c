/* Sixteen threads on every device, while the simulated drivers fail at random and profilers come
 * and go. It runs for SOAK_SECONDS; scripts/soak.sh makes that ten minutes. */

#include "device.h"
#include "kernels.h"

#include <malloc.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 16, DEVICES = 5 };

static rig_t rigs[DEVICES];
static offload_kernel_t saxpy[DEVICES];
static time_t start, seconds;
static atomic_long begun, ended, kernels_heard, successes[DEVICES], failures, visits;
static size_t heap_at_a_tenth;

static void on_begin(void *user, const offload_record_t *record, void **data) {
  (void)user;
  begun++;
  *data = (void *)(uintptr_t)record->correlation;
}

static void on_record(void *user, const offload_record_t *record, void *data) {
  (void)user;
  CHECK(record->start_ns <= record->end_ns && (uintptr_t)data == record->correlation);
  ended++;
  kernels_heard += record->kind == OFFLOAD_KIND_KERNEL && record->status == OFFLOAD_OK;
}

static void check_attached(void *is_attached, const offload_record_t *record, void *data) {
  (void)record, (void)data;
  CHECK(*(bool *)is_attached);
}

static void visit(void) {
  bool is_attached = true;
  offload_profiler_t profiler;
  OK(profiler_attach(
      &SIZED(offload_profiler_config_t, .user = &is_attached, .on_record = check_attached),
      &profiler));
  usleep(2000);
  OK(profiler_detach(profiler));
  is_attached = false;
  visits++;
  if (heap_at_a_tenth == 0 && time(NULL) > start + seconds / 10)
    heap_at_a_tenth = mallinfo2().uordblks;
}

static void work(uint64_t *seed) {
  const uint32_t at = pick(seed, DEVICES);
  const offload_status_t status = try_saxpy(&rigs[at], saxpy[at], (float)pick(seed, 100));
  CHECK(status == OFFLOAD_OK || status == OFFLOAD_ERROR_DRIVER);
  ++*(status == OFFLOAD_OK ? &successes[at] : &failures);
  if (pick(seed, 200) == 0) {
    OK(offload_memory_trim(rigs[at].device, 0));
    OK(pool_trim(rigs[at].streams, 1));
  }
}

static void work_or_visit(int number) {
  for (uint64_t seed = number; time(NULL) <= start + seconds;)
    number == WORKERS ? visit() : work(&seed);
}

static void set_up(void) {
  offload_device_t devices[DEVICES];
  size_t count = 0;
  OK(offload_runtime_start());
  OK(offload_device_list(devices, DEVICES, &count));
  EQUAL(count, DEVICES);
  for (int i = 0; i < DEVICES; i++) {
    offload_module_t module;
    rigs[i].device = devices[i];
    AWAIT(!offload_device_pools(devices[i], &rigs[i].streams, NULL));
    AWAIT(!offload_module_load(devices[i], kernels, kernels_size, &module));
    AWAIT(!offload_module_kernel(module, "saxpy", &saxpy[i]));
  }
}

TEST(nothing_is_wrong_lost_or_leaked) {
  seconds = strtol(getenv("SOAK_SECONDS") ?: "1", NULL, 10);
  allow_seconds(seconds + 120);
  setenv("SIM_FAIL_ONE_IN", "500", 1);
  set_up();
  OK(profiler_attach(&SIZED(offload_profiler_config_t, .on_begin = on_begin, .on_record = on_record,
                            .kinds = OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_TRANSFER |
                                     OFFLOAD_KIND_FILL | OFFLOAD_KIND_ALLOC | OFFLOAD_KIND_FREE),
                     NULL));
  start = time(NULL);
  on_threads(WORKERS + 1, work_or_visit);
  const size_t heap = mallinfo2().uordblks;
  long rounds = 0;
  for (int i = 0; i < DEVICES; i++) {
    CHECK(successes[i] > 0 && stats_of(rigs[i].streams).in_use == 0);
    EQUAL(memory_stats(&rigs[i]).blocks_in_use, 0);
    rounds += successes[i];
  }
  OK(offload_runtime_stop());
  printf("host and simulated GPUs, %ld s: %ld checked rounds, %ld injected failures, %ld records, "
         "%ld visiting profilers; heap %zu KiB after a tenth, %zu KiB at the end\n",
         (long)seconds, rounds, (long)failures, (long)ended, (long)visits, heap_at_a_tenth >> 10,
         heap >> 10);
  EQUAL(ended, begun);
  CHECK(kernels_heard >= rounds && (failures > 0 || is_instrumented()));
  CHECK(heap < heap_at_a_tenth + (4 << 20));
}

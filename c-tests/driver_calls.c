/* When the simulated driver is called again, and when it is called no more. */

#include "driver.h"
#include "settings.h"
#include "task.h"
#include "tour.h"

static rig_t rig;

static void cycle_a_block(size_t size, offload_stream_t stream) {
  OK(offload_memory_free(rig.device, allocate(&rig, size, stream), stream));
}

static const char *short_of_memory;

static void run_short(void) {
  start_with_small_pools();
  rig = open_device(0);
  OK(pool_trim(rig.streams, 0));
  OK(pool_trim(rig.events, 0));
  cycle_a_block(1 << 20, NULL);
  const uint64_t calls = sim_calls(short_of_memory);
  sim_fail_next(short_of_memory, CODE_OUT_OF_MEMORY);
  tour_t tour = {0};
  while (sim_calls(short_of_memory) == calls)
    OK(take_step(&tour));
  CHECK(sim_calls(short_of_memory) >= calls + 2 && sim_memory_in_use(0) < 1 << 20);
  finish_tour(&tour);
  OK(offload_runtime_stop());
}

TEST(a_call_that_runs_out_of_memory_is_made_again_with_the_cache_empty) {
  const char *functions[] = {
      DRIVER_ALLOC,
      DRIVER_LAUNCH,
      BY_VENDOR("cuMemHostAlloc", "hipHostMalloc"),
      BY_VENDOR("cuStreamCreate", "hipStreamCreateWithFlags"),
      BY_VENDOR("cuEventCreate", "hipEventCreateWithFlags"),
      BY_VENDOR("cuModuleLoadDataEx", "hipModuleLoadDataEx"),
      BY_VENDOR("cuModuleGetFunction", "hipModuleGetFunction"),
      BY_VENDOR("cuMemsetD8Async", "hipMemsetD8Async"),
  };
  for (size_t i = 0; i < LENGTH(functions); i++) {
    short_of_memory = functions[i];
    if (in_child(run_short) != 0)
      fail(HERE, short_of_memory);
  }
}

TEST(a_native_handle_costs_the_cache_nothing_once_its_stream_is_back_and_idle) {
  void *native;
  rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  OK(offload_stream_native(stream, &native));
  cycle_a_block(100, stream);
  OK(offload_stream_synchronize(stream));
  OK(pool_release(rig.streams, stream));

  stream = take_stream(&rig);
  const uint64_t calls = sim_calls(NULL);
  for (int i = 0; i < 1000; i++)
    cycle_a_block(100, i % 2 ? stream : NULL);
  CHECK(sim_calls(NULL) - calls < 20);
  OK(offload_runtime_stop());
}

static atomic_int steps;
static uint64_t seed;
static gate_t after_stop;

static void tour_until_stopped(void) {
  /* A copy may be on its way into it until the stop returns. */
  static _Thread_local tour_t tour;
  for (offload_status_t status = OFFLOAD_OK; status == OFFLOAD_OK; steps++) {
    if (tour.step == 0 || tour.is_over)
      tour = (tour_t){.borrows_runtime = true};
    status = take_step(&tour);
    if (status != OFFLOAD_OK && status != OFFLOAD_ERROR_NOT_STARTED)
      check_status(HERE, tour.call, status, OFFLOAD_ERROR_INVALID_HANDLE);
  }
  AWAIT(after_stop.is_open);
  profiler_detach(tour.profiler);
}

static void stop_in_a_crowd(void) {
  task_t tourists[3];
  start_with_small_pools();
  rig = open_device(0);
  for (size_t i = 0; i < LENGTH(tourists); i++)
    start_task(&tourists[i], tour_until_stopped);
  const int enough = (int)pick(&seed, 200);
  AWAIT(steps >= enough);
  OK(offload_runtime_stop());
  const uint64_t calls = sim_calls(NULL);
  EQUAL(sim_memory_in_use(0), 0);
  after_stop.is_open = true;
  for (size_t i = 0; i < LENGTH(tourists); i++)
    finish_task(&tourists[i]);
  EQUAL(sim_calls(NULL), calls);
}

TEST(no_call_follows_the_last_stop_whatever_other_threads_do) {
  for (seed = 1; seed <= (is_instrumented() ? 2 : 20); seed++)
    EQUAL(in_child(stop_in_a_crowd), 0);
}

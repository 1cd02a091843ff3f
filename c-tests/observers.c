/* A profiler changes neither what a program does nor whether it ends. */

#include "listener.h"
#include "settings.h"
#include "spy.h"
#include "task.h"
#include "tour.h"

#include <signal.h>
#include <sys/time.h>

static rig_t rig;
static gate_t gate;

static void pass_abandoned_work(void) {
  offload_stream_t streams[2];
  uint32_t counter = 0;
  void *global;
  setenv("LIBOMPTARGET_NUM_INITIAL_STREAMS", "2", 1);
  rig = open_device(0);
  offload_module_t module = load_kernels(&rig);
  offload_kernel_t count = find_kernel(module, "count");
  OK(offload_module_global(module, "counter", &global, NULL));
  for (size_t i = 0; i < LENGTH(streams); i++)
    hold(streams[i] = take_stream(&rig), &gate);
  for (size_t i = 0; i < LENGTH(streams); i++)
    OK(pool_release(rig.streams, streams[i]));

  OK(offload_kernel_run(count, &SIZED(offload_launch_t)));
  OK(offload_memory_copy_now(rig.device, &counter, global, 4, OFFLOAD_COPY_TO_HOST, 0));
  EQUAL(counter, 8);
  gate.is_open = true;
  OK(offload_runtime_stop());
}

TEST(work_with_no_stream_passes_abandoned_work) { traced_and_not(pass_abandoned_work); }

static int report_failure(void *unused) { return unused == NULL; }

TEST(collecting_records_does_not_take_a_streams_error) {
  listener_t *listener = listen_to(OFFLOAD_KIND_FILL, 0);
  rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  OK(offload_stream_call(stream, report_failure, NULL));
  OK(offload_memory_fill(stream, allocate(&rig, 1, NULL), 1, "x", 1));
  OK(profiler_flush(0));
  EQUAL(listener->count, 1);
  OK(profiler_detach(listener->profiler));
  FAILS(CALLBACK, offload_stream_synchronize(stream));
  OK(offload_runtime_stop());
}

static tour_t tour;
static task_t worker;
static _Thread_local bool is_worker;

static void park_the_worker(const char *callback) {
  if (is_worker)
    pass_trap(callback);
}

static void tour_as_worker(void) {
  is_worker = true;
  tour = (tour_t){.borrows_runtime = true, .in_callback = park_the_worker};
  finish_tour(&tour);
}

static void check_answers(offload_status_t status) {
  CHECK(status == OFFLOAD_OK || status == OFFLOAD_ERROR_INVALID_HANDLE);
}

static void ask_beside_parked_callback(void) {
  bool is_done;
  rig = open_device(0);
  start_task(&worker, tour_as_worker);
  await_trapped(&worker);
  /* The tour may not have these yet, or any more. */
  check_answers(offload_stream_query(tour.stream, &is_done));
  check_answers(offload_stream_query(tour.other, &is_done));
  check_answers(offload_event_query(tour.event, &is_done));
  OK(profiler_flush(OFFLOAD_FLUSH_NO_WAIT));
  memory_stats(&rig);
  stats_of(rig.streams);
  release_trap();
  finish_task(&worker);
  OK(offload_runtime_stop());
}

static void ask_beside_each_callback(void) {
  CHECK(for_each_trap(ask_beside_parked_callback) > 20);
}

TEST(no_callback_holds_up_a_query_or_a_flush_that_does_not_wait) {
  traced_and_not(ask_beside_each_callback);
}

static void (*in_default_profiler)(void);

static void on_record(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
  if (in_default_profiler)
    in_default_profiler();
}

static int make_default(offload_profiler_config_t *config) {
  config->on_record = on_record;
  return 0;
}

static void exit_with_work_that_never_ends(void) {
  OK(profiler_set_default(make_default));
  rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  hold(stream, &gate);
  OK(offload_memory_fill(stream, allocate(&rig, 1, NULL), 1, "x", 1));
}

TEST(an_exit_does_not_wait_for_the_records_of_queued_work) {
  traced_and_not(exit_with_work_that_never_ends);
}

/* NOLINTNEXTLINE(bugprone-signal-handler): programs do this, though they should not. */
static void exit_now(int signal) { exit(signal == 0); }

static void raise_at_trap(void) {
  if (is_trap_reached())
    raise(SIGALRM);
}

static offload_status_t raise_in_backend(const char *function, size_t size) {
  (void)function, (void)size;
  raise_at_trap();
  return OFFLOAD_OK;
}

static void exit_in_foreign_code(void) {
  signal(SIGALRM, exit_now);
  in_default_profiler = raise_at_trap;
  OK(profiler_set_default(make_default));
  start_with_small_pools();
  start_with_spy(raise_in_backend);
  take_tour();
  OK(offload_runtime_stop());
  end_traps();
}

static void exit_in_each_piece_of_foreign_code(void) {
  CHECK(for_each_trap(exit_in_foreign_code) > 50);
}

TEST(a_signal_handler_may_exit_from_any_callback_or_backend_function) {
  traced_and_not(exit_in_each_piece_of_foreign_code);
}

static uint64_t seed;

static void exit_at_a_random_moment(void) {
  signal(SIGALRM, exit_now);
  OK(profiler_set_default(make_default));
  rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  offload_kernel_t count = find_kernel(load_kernels(&rig), "count");
  const struct itimerval soon = {.it_value = {.tv_usec = 1 + pick(&seed, 3000)}};
  CHECK(setitimer(ITIMER_REAL, &soon, NULL) == 0);
  for (;;) {
    void *block = allocate(&rig, 100, stream);
    OK(offload_memory_fill(stream, block, 100, "x", 1));
    OK(offload_memory_free(rig.device, block, stream));
    OK(offload_kernel_run(count, &SIZED(offload_launch_t)));
    OK(pick(&seed, 8) ? offload_stream_synchronize(stream) : profiler_flush(0));
  }
}

TEST(a_signal_handler_may_exit_from_anywhere_in_the_library) {
  skip_if_instrumented("is not safe in a signal handler");
  for (seed = 1; seed <= 50; seed++)
    traced_and_not(exit_at_a_random_moment);
}

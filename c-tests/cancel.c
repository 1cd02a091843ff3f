/* Threads that end by pthread_cancel or pthread_exit. */

#include "settings.h"
#include "spy.h"
#include "task.h"
#include "tour.h"

#include <sys/mman.h>
#include <unistd.h>

static void reach_cancellation_point(const char *where) {
  (void)where;
  pthread_testcancel();
}

static offload_status_t cancel_in_backend(const char *function, size_t size) {
  (void)size;
  reach_cancellation_point(function);
  return OFFLOAD_OK;
}

static void check_cancelled(pthread_t thread) {
  void *result;
  EQUAL(pthread_join(thread, &result), 0);
  CHECK(result == PTHREAD_CANCELED);
}

/* The tour has no cancellation point of its own, outside the library. */
static void *tour_with_cancel_pending(void *tour) {
  EQUAL(pthread_cancel(pthread_self()), 0);
  try_tour(tour);
  pthread_testcancel();
  return NULL;
}

static void cancel_a_tour(void) {
  tour_t tour = {.in_callback = reach_cancellation_point};
  check_cancelled(spawn(tour_with_cancel_pending, &tour));
  if (!tour.is_over)
    fail(HERE, tour.call);
  take_tour();
}

TEST(a_pending_cancel_waits_until_every_call_has_returned) { under_each_setting(cancel_a_tour); }

TEST(a_backends_cancellation_points_are_put_off_too) {
  start_with_spy(cancel_in_backend);
  cancel_a_tour();
  OK(offload_runtime_stop());
}

static void check_state_is_kept(int state) {
  pthread_setcancelstate(state, NULL);
  for (tour_t tour = {0}; !tour.is_over;) {
    int found;
    OK(take_step(&tour));
    pthread_setcancelstate(state, &found);
    EQUAL(found, state);
  }
}

TEST(every_call_leaves_the_cancel_state_as_it_was) {
  check_state_is_kept(PTHREAD_CANCEL_DISABLE);
  check_state_is_kept(PTHREAD_CANCEL_ENABLE);
}

static rig_t rig;
static offload_stream_t stream;
static offload_event_t event;
static offload_pool_t full_pool;
static int wait_number;
static atomic_int wait_status = -1;

static int create(void *user, void **resource) { return *resource = user, 0; }

enum { WAITS = 5 };

static void wait_and_be_cancelled(void) {
  void *resource;
  wait_status = wait_number == 0   ? offload_stream_synchronize(stream)
                : wait_number == 1 ? offload_event_synchronize(event)
                : wait_number == 2 ? offload_device_synchronize(rig.device)
                : wait_number == 3 ? offload_runtime_stop()
                                   : pool_acquire_wait(full_pool, OFFLOAD_WAIT_FOREVER, &resource);
  pthread_testcancel();
}

static void cancel_a_waiter(void) {
  static gate_t gate;
  static task_t waiter;
  void *resource;
  OK(pool_create(&SIZED(offload_pool_config_t, .create = create, .max_size = 1), &full_pool));
  OK(pool_acquire(full_pool, &resource));
  rig = open_device(0);
  stream = take_stream(&rig);
  event = take_event(&rig);
  hold(stream, &gate);
  OK(offload_event_record(event, stream));

  start_task(&waiter, wait_and_be_cancelled);
  await_stuck(&waiter);
  EQUAL(pthread_cancel(waiter.thread), 0);
  await_stuck(&waiter);
  gate.is_open = true;
  OK(pool_release(full_pool, resource));
  check_cancelled(waiter.thread);
  OK(wait_status);
  take_tour();
}

TEST(a_cancelled_waiter_finishes_its_wait) {
  for (wait_number = 0; wait_number < WAITS; wait_number++)
    traced_and_not(cancel_a_waiter);
}

static void end_main_at_trap(void) {
  static tour_t tour;
  while (!tour.is_over && !is_trap_reached())
    OK(take_step(&tour));
  if (tour.is_over)
    end_traps();
  /* Each stream's thread lingers for a moment, so take only some of the steps. */
  if (tour.step % 8 == 0)
    pthread_exit(NULL);
}

static void end_main_at_some_steps(void) { CHECK(for_each_trap(end_main_at_trap) > 40); }

TEST(the_process_ends_after_main_calls_pthread_exit) {
  skip_if_instrumented("may have a thread of its own");
  traced_and_not(end_main_at_some_steps);
}

static bool *has_run;

static int run_after_main(void *main_thread) {
  join(*(pthread_t *)main_thread);
  *has_run = true;
  return 0;
}

static void end_main_with_work_queued(void) {
  static pthread_t main_thread;
  main_thread = pthread_self();
  rig = open_device(0);
  OK(offload_stream_call(take_stream(&rig), run_after_main, &main_thread));
  pthread_exit(NULL);
}

TEST(work_that_main_left_runs_before_the_process_ends) {
  skip_if_instrumented("may have a thread of its own");
  has_run = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  EQUAL(in_child(end_main_with_work_queued), 0);
  CHECK(*has_run);
}

TEST(an_idle_streams_thread_ends_and_comes_back) {
  skip_if_instrumented("may have a thread of its own");
  static gate_t gate;
  rig = open_device(0);
  stream = take_stream(&rig);
  for (int i = 0; i < 2; i++) {
    bool is_done = false;
    hold(stream, &gate);
    gate.is_open = true;
    /* A query, unlike a wait, leaves the work to the stream's thread. */
    AWAIT((OK(offload_stream_query(stream, &is_done)), is_done));
    AWAIT(process_status("Threads") == 1);
  }
  OK(offload_runtime_stop());
}

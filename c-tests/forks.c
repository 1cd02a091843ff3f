/* A forked child is refused all that it inherited, and can start afresh. */

#include "handles.h"
#include "settings.h"
#include "spy.h"
#include "task.h"
#include "tour.h"

#include <unistd.h>

static handles_t inherited;

static void be_refused(void) { check_refused(&inherited, OFFLOAD_ERROR_FORKED); }

static void live_as_grandchild(void) {
  be_refused();
  take_host_tour();
  skip_leak_check();
}

static void live_as_child(void) {
  be_refused();
  /* The same calls as the parent's, which must not bring its handles back to life. */
  const handles_t own = make_handles();
  be_refused();
  EQUAL(in_child(live_as_grandchild), 0);
  use_and_end(&own);
  be_refused();
  skip_leak_check();
}

static void fork_with_handles(void) {
  inherited = make_handles();
  EQUAL(in_child(live_as_child), 0);
  use_and_end(&inherited);
}

TEST(every_call_refuses_every_inherited_handle) { under_each_setting(fork_with_handles); }

static void start_afresh(void) {
  FAILS(NOT_STARTED, offload_runtime_stop());
  CHECK(getenv("OFFLOAD_TRACE") || !profiler_wanted(~0U));
  take_host_tour();
  skip_leak_check();
}

static pid_t parent;
static task_t worker;

static void pass_in_parent(const char *where) {
  if (getpid() != parent)
    fail(HERE, where);
  pass_trap(where);
}

static offload_status_t watch(const char *function, size_t size) {
  (void)size;
  pass_in_parent(function);
  return OFFLOAD_OK;
}

static void tour_the_spy(void) {
  finish_tour(&(tour_t){.borrows_runtime = true, .in_callback = pass_in_parent});
  OK(offload_runtime_stop());
}

static void fork_beside_parked_call(void) {
  parent = getpid();
  start_with_small_pools();
  start_with_spy(watch);
  start_task(&worker, tour_the_spy);
  await_trapped(&worker);
  EQUAL(in_child(start_afresh), 0);
  release_trap();
  finish_task(&worker);
}

static void fork_beside_each_parked_call(void) {
  CHECK(for_each_trap(fork_beside_parked_call) > 50);
}

TEST(another_thread_may_be_in_any_backend_function_or_callback) {
  traced_and_not(fork_beside_each_parked_call);
}

static atomic_bool is_in_factory, may_go_on;

static int linger_in_factory(offload_profiler_config_t *config) {
  if (getpid() == parent) {
    is_in_factory = true;
    AWAIT(may_go_on);
  }
  return config != NULL;
}

TEST(another_thread_may_be_resolving_the_default_profiler) {
  parent = getpid();
  OK(profiler_set_default(linger_in_factory));
  start_task(&worker, take_tour);
  AWAIT(is_in_factory);
  EQUAL(in_child(start_afresh), 0);
  may_go_on = true;
  finish_task(&worker);
}

static void fork_at_trap(const char *callback) {
  (void)callback;
  if (getpid() == parent && is_trap_reached()) {
    EQUAL(in_child(start_afresh), 0);
    may_go_on = true;
  }
}

static void fork_in_a_callback(void) {
  parent = getpid();
  finish_tour(&(tour_t){.in_callback = fork_at_trap});
  if (!may_go_on)
    end_traps();
}

TEST(any_callback_may_fork) { CHECK(for_each_trap(fork_in_a_callback) > 20); }

static void tour_or_fork(int number) {
  if (number == 0) {
    for (int i = 0; i < 60; i++)
      EQUAL(in_child(start_afresh), 0);
    may_go_on = true;
  }
  while (!may_go_on)
    take_tour();
}

static void fork_in_a_crowd(void) { on_threads(3, tour_or_fork); }

TEST(other_threads_may_be_anywhere_from_a_first_start_to_a_last_stop) {
  skip_if_instrumented("may itself hold a lock at the fork");
  traced_and_not(fork_in_a_crowd);
}

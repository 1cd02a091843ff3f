/* When the last stop returns, queued work is over and the backend is left alone. */

#include "listener.h"
#include "settings.h"
#include "spy.h"
#include "task.h"
#include "tour.h"

static atomic_bool has_stopped;
static task_t worker, stopper;

static offload_status_t watch(const char *function, size_t size) {
  (void)size;
  if (has_stopped)
    fail(HERE, function);
  pass_trap(function);
  return OFFLOAD_OK;
}

static void check_nothing_is_left(void) {
  EQUAL(spy_running, 0);
  CHECK(!spy_streams && !spy_events && !spy_blocks && !spy_modules && !spy_devices);
}

static void stop_the_spy(void) {
  OK(offload_runtime_stop());
  has_stopped = true;
  check_nothing_is_left();
}

static void tour_until_stopped(void) {
  static tour_t tour = {.borrows_runtime = true, .in_callback = pass_trap};
  const offload_status_t status = try_tour(&tour);
  if (status != OFFLOAD_OK && status != OFFLOAD_ERROR_NOT_STARTED)
    check_status(HERE, tour.call, status, OFFLOAD_ERROR_INVALID_HANDLE);
  OK(profiler_flush(0));
}

static void stop_beside_parked_call(void) {
  start_with_small_pools();
  start_with_spy(watch);
  start_task(&worker, tour_until_stopped);
  await_trapped(&worker);
  start_task(&stopper, stop_the_spy);
  await_stuck(&stopper);
  release_trap();
  finish_task(&stopper);
  finish_task(&worker);
}

TEST(it_waits_for_a_thread_that_is_in_any_backend_function_or_callback) {
  CHECK(for_each_trap(stop_beside_parked_call) > 50);
}

static rig_t rig;
static offload_module_t module;
static offload_stream_t stream, idle;
static offload_event_t event;
static void *busy_block;
static gate_t gate;
static atomic_bool is_work_over;
static int wait_number;

static int end_work(void *unused) {
  is_work_over = true;
  return unused != NULL;
}

static void run_as_kernel(void (*function)(void), offload_stream_t on) {
  const offload_launch_t launch =
      SIZED(offload_launch_t, .arguments = (void *[]){(void *)&function}, .argument_count = 1);
  offload_kernel_t call = find_kernel(module, "call");
  OK(on ? offload_kernel_launch(on, call, &launch) : offload_kernel_run(call, &launch));
}

static void set_up(void) {
  size_t size;
  const unsigned char *image = read_file(PLUGINS "/libcalling_kernel.so", &size);
  rig = open_device(0);
  OK(offload_module_load(rig.device, image, size, &module));
  stream = take_stream(&rig);
}

enum { WAITS = 9 };

static offload_status_t wait_for_work(void) {
  static char byte;
  offload_status_t status = OFFLOAD_OK;
  void *block;
  switch (wait_number) {
  case 0:
    return offload_device_synchronize(rig.device);
  case 1:
    return offload_stream_synchronize(stream);
  case 2:
    return offload_event_synchronize(event);
  case 3:
    return offload_stream_wait(idle, event) ?: offload_stream_synchronize(idle);
  case 4:
    return offload_memory_free(rig.device, busy_block, stream)
               ?: offload_memory_trim(rig.device, 0);
  case 5:
    return offload_module_unload(module);
  case 6:
    return profiler_flush(0);
  case 7:
    return offload_memory_copy(stream, &byte, busy_block, 1, OFFLOAD_COPY_TO_HOST,
                               OFFLOAD_FLAG_BLOCKING);
  default:
    while (status == OFFLOAD_OK && !gate.is_open) {
      status = offload_memory_alloc(rig.device, 100, NULL, &block)
                   ?: offload_memory_free(rig.device, block, idle);
      pause_briefly();
    }
    return status;
  }
}

static void wait_until_stopped(void) {
  const offload_status_t status = wait_for_work();
  CHECK(status == OFFLOAD_OK || status == OFFLOAD_ERROR_INVALID_HANDLE);
}

static void stop_the_host(void) {
  OK(offload_runtime_stop());
  CHECK(is_work_over);
}

static void stop_beside_waiter(void) {
  set_up();
  idle = take_stream(&rig);
  event = take_event(&rig);
  busy_block = allocate(&rig, 1, NULL);
  hold(stream, &gate);
  OK(offload_memory_fill(stream, busy_block, 1, "x", 1));
  OK(offload_stream_call(stream, end_work, NULL));
  OK(offload_event_record(event, stream));
  start_task(&worker, wait_until_stopped);
  await_stuck(&worker);
  start_task(&stopper, stop_the_host);
  await_stuck(&stopper);
  gate.is_open = true;
  finish_task(&stopper);
  finish_task(&worker);
}

TEST(queued_work_is_over_whoever_else_is_waiting_for_it) {
  for (wait_number = 0; wait_number < WAITS; wait_number++)
    traced_and_not(stop_beside_waiter);
}

static atomic_bool is_in_kernel;

static void linger_in_kernel(void) {
  is_in_kernel = true;
  AWAIT(gate.is_open);
  is_work_over = true;
}

static void run_lingering_kernel(void) { run_as_kernel(linger_in_kernel, NULL); }

static void stop_beside_kernel(void) {
  set_up();
  start_task(&worker, run_lingering_kernel);
  AWAIT(is_in_kernel);
  start_task(&stopper, stop_the_host);
  await_stuck(&stopper);
  gate.is_open = true;
  finish_task(&stopper);
  finish_task(&worker);
}

TEST(it_waits_for_a_kernel_that_runs_on_another_threads_stack) {
  traced_and_not(stop_beside_kernel);
}

static void stop_from_inside(void) {
  AWAIT(gate.is_open);
  OK(offload_runtime_stop());
  FAILS(INVALID_HANDLE, offload_device_synchronize(rig.device));
}

static int stop_from_host_function(void *unused) { return stop_from_inside(), unused != NULL; }

static void await_teardown(listener_t *ends) {
  gate.is_open = true;
  AWAIT(count_heard(ends, OFFLOAD_KIND_DEVICE_DEINIT) == 1);
  OK(profiler_detach(ends->profiler));
  take_tour();
}

TEST(from_a_queued_kernel_it_finishes_when_that_returns) {
  set_up();
  listener_t *ends = listen_to(OFFLOAD_KIND_DEVICE_DEINIT, 0);
  run_as_kernel(stop_from_inside, stream);
  await_teardown(ends);
}

TEST(from_a_host_function_it_finishes_when_that_returns) {
  set_up();
  listener_t *ends = listen_to(OFFLOAD_KIND_DEVICE_DEINIT, 0);
  OK(offload_stream_call(stream, stop_from_host_function, NULL));
  await_teardown(ends);
}

static void stop_at_trap(const char *callback) {
  (void)callback;
  if (is_trap_reached()) {
    OK(offload_runtime_stop());
    has_stopped = true;
  }
}

static void stop_in_a_callback(void) {
  static tour_t tour = {.borrows_runtime = true, .in_callback = stop_at_trap};
  start_with_small_pools();
  start_with_spy(NULL);
  while (!has_stopped && !tour.is_over) {
    const offload_status_t status = take_step(&tour);
    CHECK(status == OFFLOAD_OK || (has_stopped && status == OFFLOAD_ERROR_INVALID_HANDLE));
  }
  if (!has_stopped)
    end_traps();
  check_nothing_is_left();
}

TEST(from_any_callback_it_finishes_with_the_call_that_ran_that) {
  CHECK(for_each_trap(stop_in_a_callback) > 20);
}

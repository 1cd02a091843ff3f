/* The vendors' contracts that the conformance suite cannot see. The driver is simulated. */

#include "driver.h"
#include "listener.h"

#include <unistd.h>

static const char *reason(void) {
  OK(offload_runtime_start());
  offload_backend_info_t info = SIZED(offload_backend_info_t);
  OK(offload_backend_info(BY_VENDOR(0, 1), &info));
  EQUAL(info.device_count, 0);
  return info.reason;
}

TEST(no_device_is_a_reason) {
  setenv("SIM_DEVICES", "0", 1);
  CHECK(strcmp(reason(), "no device") == 0);
}

TEST(an_old_driver_is_a_reason) {
  setenv(BY_VENDOR("SIM_VERSION", "SIM_INIT_CODE"), BY_VENDOR("11080", "35"), 1);
  CONTAINS(reason(), "driver too old");
}

TEST(an_excluded_backend_is_never_called) {
  setenv("OFFLOAD_BACKENDS", BY_VENDOR("-cuda", "host"), 1);
  CONTAINS(reason(), "OFFLOAD_BACKENDS");
  EQUAL(sim_calls(NULL), 0);
}

TEST(a_device_is_opened_at_its_first_use) {
  const char *create = BY_VENDOR("cuStreamCreate", "hipStreamCreateWithFlags");
  EQUAL(sim_calls(NULL), 0);
  OK(offload_runtime_start());
  EQUAL(sim_calls(create), 0);
  const rig_t rig = open_device(1);
  EQUAL(sim_calls(create), 32);
  void *native = NULL;
  OK(offload_stream_native(take_stream(&rig), &native));
  CHECK(native);
  OK(offload_runtime_stop());
  OK(offload_runtime_stop());
}

static void check_current(void *expected, const offload_record_t *record, void *data) {
  (void)record, (void)data;
  EQUAL(sim_current(), *(int *)expected);
}

TEST(the_callers_context_is_as_it_was) {
  const rig_t rigs[] = {open_device(0), open_device(1)};
  static int expected;
  expected = sim_current();
  OK(profiler_attach(
      &SIZED(offload_profiler_config_t, .user = &expected, .on_record = check_current), NULL));
  for (int current = -1; current < 2; current++) {
    sim_set_current(current);
    expected = sim_current();
    for (int i = 0; i < 2; i++) {
      offload_kernel_t saxpy = find_kernel(load_kernels(&rigs[i]), "saxpy");
      OK(try_saxpy(&rigs[i], saxpy, 2));
      sim_fail_next(DRIVER_LAUNCH, CODE_UNKNOWN);
      FAILS(DRIVER, try_saxpy(&rigs[i], saxpy, 2));
      EQUAL(sim_current(), expected);
      EQUAL(sim_lingering_error(), 0);
    }
  }
  OK(offload_runtime_stop());
  OK(offload_runtime_stop());
  EQUAL(sim_current(), expected);
}

TEST(an_unknown_code_is_an_error_with_its_number) {
  const rig_t rig = open_device(0);
  offload_kernel_t kernel = find_kernel(load_kernels(&rig), "count");
  offload_stream_t stream = take_stream(&rig);
  sim_fail_next(DRIVER_LAUNCH, 1000);
  FAILS(DRIVER, launch_plain(stream, kernel));
  SAYS("(1000)");
  OK(launch_plain(stream, kernel));
  OK(offload_runtime_stop());
}

TEST(a_refused_launch_is_a_fault_on_cuda_only) {
  const rig_t rig = open_device(0);
  offload_kernel_t kernel = find_kernel(load_kernels(&rig), "count");
  offload_stream_t stream = take_stream(&rig);
  const offload_launch_t wide = SIZED(offload_launch_t, .grid = {1U << 30}, .block = {4});
  EQUAL(offload_kernel_launch(stream, kernel, &wide),
        BY_VENDOR(OFFLOAD_OK, OFFLOAD_ERROR_INVALID_ARGUMENT));
  OK(offload_stream_synchronize(stream));
  sim_fail_next(DRIVER_LAUNCH, 719);
  CHECK(launch_plain(stream, kernel) != OFFLOAD_OK);
  EQUAL(launch_plain(stream, kernel), BY_VENDOR(OFFLOAD_ERROR_DEVICE_LOST, OFFLOAD_OK));
  OK(offload_runtime_stop());
}

static void *await_stream(void *stream) {
  FAILS(DEVICE_LOST, offload_stream_synchronize(stream));
  SAYS("(700)");
  return NULL;
}

static void *await_event(void *event) {
  FAILS(DEVICE_LOST, offload_event_synchronize(event));
  return NULL;
}

TEST(a_fault_wakes_the_waiters_and_the_driver_decides_for_other_devices) {
  listener_t *listener = listen_to(OFFLOAD_KIND_KERNEL, 0);
  const rig_t doomed = open_device(0), spared = open_device(1);
  offload_kernel_t kernel = find_kernel(load_kernels(&doomed), "count");
  offload_stream_t stream = take_stream(&doomed);
  offload_event_t event = take_event(&doomed);
  OK(offload_memory_free(doomed.device, allocate(&doomed, 1, NULL), NULL));
  sim_hold(0, true);
  OK(launch_plain(stream, kernel));
  OK(offload_event_record(event, stream));
  const pthread_t waiters[] = {spawn(await_stream, stream), spawn(await_event, event)};
  usleep(10000);
  sim_fault(0, CODE_ILLEGAL_ADDRESS);
  join(waiters[0]);
  join(waiters[1]);
  EQUAL(only_heard(listener, OFFLOAD_KIND_KERNEL)->status, OFFLOAD_ERROR_DEVICE_LOST);

  void *unused;
  OK(pool_release(doomed.streams, stream));
  FAILS(DEVICE_LOST, pool_acquire(doomed.streams, &unused));
  FAILS(DEVICE_LOST, offload_memory_alloc(doomed.device, 1, NULL, &unused));
  FAILS(DEVICE_LOST, offload_kernel_run(kernel, &SIZED(offload_launch_t)));
  EQUAL(offload_memory_alloc(spared.device, 1, NULL, &unused),
        BY_VENDOR(OFFLOAD_OK, OFFLOAD_ERROR_DEVICE_LOST));
  OK(offload_runtime_stop());
  OK(offload_runtime_stop());
}

TEST(no_timing_event_is_made_without_a_profiler) {
  const rig_t rig = open_device(0);
  offload_kernel_t saxpy = find_kernel(load_kernels(&rig), "saxpy");
  OK(try_saxpy(&rig, saxpy, 2));
  EQUAL(sim_timed_events() + sim_calls(BY_VENDOR("cuEventRecord", "hipEventRecord")), 0);
  listen_to(0, 0);
  OK(try_saxpy(&rig, saxpy, 2));
  CHECK(sim_timed_events() > 0);
  OK(offload_runtime_stop());
}

static rig_t inherited;
static offload_stream_t inherited_stream;

static void be_refused_in_child(void) {
  void *block;
  FAILS(FORKED, offload_memory_alloc(inherited.device, 1, NULL, &block));
  FAILS(FORKED, offload_stream_synchronize(inherited_stream));
  CONTAINS(reason(), "parent");
  skip_leak_check();
  _exit(0);
}

TEST(a_forked_child_never_calls_the_driver) {
  inherited = open_device(0);
  inherited_stream = take_stream(&inherited);
  EQUAL(in_child(be_refused_in_child), 0);
  OK(offload_runtime_stop());
}

static uint64_t calls_before_exit;

static void check_no_calls_since_main(void) { EQUAL(sim_calls(NULL), calls_before_exit); }

static void ignore(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
}

static int make_ignoring(offload_profiler_config_t *config) {
  config->on_record = ignore;
  return 0;
}

TEST(exit_calls_no_driver_even_with_records_pending) {
  unsetenv("SIM_EXPECT_CLEAN");
  atexit(check_no_calls_since_main);
  OK(profiler_set_default(make_ignoring));
  const rig_t rig = open_device(0);
  OK(launch_plain(take_stream(&rig), find_kernel(load_kernels(&rig), "count")));
  calls_before_exit = sim_calls(NULL);
}

static offload_module_t late_module;

static void stop_late(void) {
  OK(offload_memory_trim(inherited.device, 0));
  OK(offload_module_unload(late_module));
  FAILS(NOT_FOUND, offload_memory_find(&inherited, &SIZED(offload_memory_info_t)));
  OK(offload_runtime_stop());
  OK(offload_runtime_start());
  OK(offload_runtime_stop());
}

TEST(a_stop_after_the_driver_has_shut_down_succeeds) {
  unsetenv("SIM_EXPECT_CLEAN");
  atexit(stop_late);
  inherited = open_device(0);
  late_module = load_kernels(&inherited);
  OK(try_saxpy(&inherited, find_kernel(late_module, "saxpy"), 2));
}

TEST(a_graph_capture_on_another_thread_stops_no_allocation_and_no_query) {
  const rig_t rig = open_device(0);
  char bytes[8];
  bool is_done;
  listener_t *listener = listen_to(OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_CLOCK, 0);
  sim_capture(true);
  OK(try_saxpy(&rig, find_kernel(load_kernels(&rig), "saxpy"), 2));
  OK(offload_stream_query(take_stream(&rig), &is_done));
  CHECK(count_heard(listener, OFFLOAD_KIND_CLOCK) > 0);
  OK(offload_memory_pin(rig.device, bytes, sizeof bytes));
  OK(offload_memory_trim(rig.device, 0));
  EQUAL(sim_memory_in_use(0) < 1024, true);
  EQUAL(sim_capture_mode(), 0);
  OK(offload_runtime_stop());
}

TEST(too_few_arguments_are_refused_where_the_driver_or_the_image_tells) {
  const rig_t rig = open_device(0);
  offload_kernel_t saxpy = find_kernel(load_kernels(&rig), "saxpy");
  uint64_t zero = 0;
  offload_launch_t launch = SIZED(offload_launch_t, .argument_count = 3,
                                  .arguments = (void *[]){&zero, &zero, &zero, &zero});
  /* CUDA tells from 12.4. */
  if (!IS_CUDA || sim_calls("cuFuncGetParamInfo") != 0) {
    FAILS(INVALID_ARGUMENT, offload_kernel_run(saxpy, &launch));
    SAYS("takes 4 arguments, not 3");
    launch.argument_count = 4;
    launch.argument_sizes = (size_t[]){4, 8, 8, 8};
    FAILS(INVALID_ARGUMENT, offload_kernel_run(saxpy, &launch));
    SAYS("argument 1 has 8 bytes");
  }
  launch.argument_count = 4;
  launch.argument_sizes = (size_t[]){4, 4, 8, 8};
  OK(offload_kernel_run(saxpy, &launch));
  OK(offload_runtime_stop());
}

static void *let_go_soon(void *has_let_go) {
  usleep(20000);
  *(_Atomic bool *)has_let_go = true;
  sim_hold(0, false);
  return NULL;
}

TEST(only_a_copy_with_pinned_memory_is_sure_not_to_wait) {
  static char pinned[64], pageable[64];
  _Atomic bool has_let_go = false;
  const rig_t rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  void *block = allocate(&rig, 64, NULL);
  OK(offload_memory_pin(rig.device, pinned, sizeof pinned));
  sim_hold(0, true);
  OK(offload_memory_fill(stream, block, 64, "x", 1));
  OK(offload_memory_copy(stream, pinned, block, 64, OFFLOAD_COPY_TO_HOST, 0));
  const pthread_t other = spawn(let_go_soon, (void *)&has_let_go);
  OK(offload_memory_copy(stream, pageable, block, 64, OFFLOAD_COPY_TO_HOST, 0));
  CHECK(IS_CUDA || has_let_go);
  join(other);
  OK(offload_runtime_stop());
}

TEST(a_start_for_the_host_calls_no_driver_and_a_later_one_does) {
  size_t count;
  OK(offload_runtime_start_backends("host"));
  OK(offload_device_list(NULL, 0, &count));
  EQUAL(count + sim_calls(NULL), 1);
  setenv("SIM_DEVICES", "3", 1);
  OK(offload_runtime_start_backends(BY_VENDOR("CUDA", "hip")));
  OK(offload_device_list(NULL, 0, &count));
  EQUAL(count, 4);
  open_device(0);
  for (int i = 0; i < 3; i++)
    OK(offload_runtime_stop());
}

static uint64_t property(const rig_t *rig, uint32_t key) {
  uint64_t value;
  OK(offload_device_property(rig->device, key, &value));
  return value;
}

TEST(a_device_has_its_uuid_and_tells_if_it_reaches_pageable_memory) {
  setenv("SIM_PAGEABLE", "2", 1);
  const rig_t first = open_device(0), second = open_device(1);
  EQUAL(first.info.reaches_pageable_memory, 0);
  EQUAL(second.info.reaches_pageable_memory, 1);
  EQUAL(first.info.uuid[4], BY_VENDOR(0x40, '0'));
  EQUAL(second.info.uuid[4], BY_VENDOR(0x41, '1'));
  OK(offload_runtime_stop());
  OK(offload_runtime_stop());
}

TEST(a_block_is_found_with_its_whole_size_and_its_address_on_the_device) {
  static char pinned[64];
  const size_t size = (4ULL << 30) + 4096;
  setenv("SIM_MEMORY", "0x200000000", 1);
  const rig_t rig = open_device(0);
  OK(offload_memory_pin(rig.device, pinned, sizeof pinned));
  offload_memory_info_t info = SIZED(offload_memory_info_t);
  OK(offload_memory_find(pinned + 9, &info));
  EQUAL((uintptr_t)info.device_address - (uintptr_t)pinned, BY_VENDOR(0, 1ULL << 60));
  char *const foreign = sim_alloc(0, size);
  OK(offload_memory_find(foreign + size - 1, &info));
  CHECK(info.size == size && info.device_address == foreign);
  sim_destroy(0, foreign);
  OK(offload_runtime_stop());
}

TEST(properties_are_the_drivers) {
  const rig_t first = open_device(0), rig = open_device(1);
  const uint64_t free_before = property(&rig, OFFLOAD_PROPERTY_FREE_MEMORY);
  allocate(&rig, 1 << 20, NULL);
  EQUAL(free_before - property(&rig, OFFLOAD_PROPERTY_FREE_MEMORY), 1 << 20);
  EQUAL(property(&rig, OFFLOAD_PROPERTY_PCI_ID), 0x14110);
  EQUAL(property(&rig, OFFLOAD_PROPERTY_CLOCK_RATE), 1410000000);
  EQUAL(property(&rig, OFFLOAD_PROPERTY_THREADS_PER_UNIT), 2048);
  EQUAL(rig.info.max_threads_per_unit, 2048);
  offload_kernel_info_t info = SIZED(offload_kernel_info_t);
  OK(offload_kernel_info(find_kernel(load_kernels(&rig), "count"), &info));
  EQUAL(info.best_threads_per_block, 768);
  const offload_status_t set =
      offload_device_set_property(rig.device, OFFLOAD_PROPERTY_STACK_LIMIT, 16384);
  if (IS_ROCM_5) {
    FAILS(UNSUPPORTED, set);
    FAILS(UNSUPPORTED,
          offload_device_property(rig.device, OFFLOAD_PROPERTY_TIMER_RATE, &(uint64_t){0}));
  } else {
    OK(set);
    OK(offload_device_set_property(rig.device, OFFLOAD_PROPERTY_HEAP_LIMIT, 1 << 25));
    EQUAL(property(&rig, OFFLOAD_PROPERTY_STACK_LIMIT), 16384);
    EQUAL(property(&rig, OFFLOAD_PROPERTY_HEAP_LIMIT), 1 << 25);
    EQUAL(property(&first, OFFLOAD_PROPERTY_STACK_LIMIT), 1024);
    EQUAL(property(&rig, OFFLOAD_PROPERTY_TIMER_RATE), BY_VENDOR(1000000000, 100000000));
  }
  EQUAL(property(&rig, OFFLOAD_PROPERTY_IS_CURRENT), 0);
  OK(offload_device_set_property(rig.device, OFFLOAD_PROPERTY_IS_CURRENT, 1));
  EQUAL(sim_current() + property(&rig, OFFLOAD_PROPERTY_IS_CURRENT), 2);
  OK(offload_runtime_stop());
  OK(offload_runtime_stop());
}

/* Launches and copies that name no stream, on any backend. */

#include "device.h"
#include "listener.h"

#include <unistd.h>

static rig_t rig;
static offload_module_t module;
static offload_kernel_t count;
static void *counter;

static offload_status_t run_count(void) {
  return offload_kernel_run(count, &SIZED(offload_launch_t));
}

static offload_status_t read_counter(uint32_t *value, uint32_t flags) {
  return offload_memory_copy_now(rig.device, value, counter, 4, OFFLOAD_COPY_TO_HOST, flags);
}

static void set_up(void) {
  rig = open_device(0);
  module = load_kernels(&rig);
  count = find_kernel(module, "count");
  OK(offload_module_global(module, "counter", &counter, NULL));
}

static void count_from(uint32_t start) {
  uint32_t value = 0;
  OK(offload_memory_copy_now(rig.device, counter, &start, 4, OFFLOAD_COPY_TO_DEVICE, 0));
  OK(run_count());
  OK(read_counter(&value, 0));
  EQUAL(value, start + 1);
}

TEST(work_is_over_on_return_whatever_the_streams_hold) {
  set_up();
  static gate_t gate;
  hold(take_stream(&rig), &gate);
  count_from(40);
  EQUAL(stats_of(rig.streams).in_use, 1);
  gate.is_open = true;
  OK(offload_runtime_stop());
}

TEST(a_copy_may_be_a_devices_first_use) {
  listener_t *listener = listen_to(OFFLOAD_KIND_DEVICE_INIT, 0);
  offload_device_t device;
  size_t devices;
  OK(offload_runtime_start());
  OK(offload_device_list(&device, 1, &devices));
  OK(offload_memory_copy_now(device, NULL, NULL, 0, OFFLOAD_COPY_ON_DEVICE, 0));
  EQUAL(listener->count, 1);
  OK(offload_runtime_stop());
}

TEST(arguments_of_each_width_arrive) {
  set_up();
  uint64_t seen[4], d = 4;
  void *out = allocate(&rig, sizeof seen, NULL);
  OK(offload_kernel_run(
      find_kernel(module, "widen"),
      &SIZED(offload_launch_t, .argument_count = 5,
             .arguments =
                 (void *[]){&out, (uint8_t[8]){1, 9}, (uint16_t[4]){2, 9}, (uint32_t[2]){3, 9}, &d},
             .argument_sizes = (size_t[]){8, 1, 2, 4, 8})));
  OK(offload_memory_copy_now(rig.device, seen, out, sizeof seen, OFFLOAD_COPY_TO_HOST, 0));
  CHECK(memcmp(seen, (uint64_t[]){1, 2, 3, 4}, sizeof seen) == 0);
  OK(offload_runtime_stop());
}

TEST(a_late_profiler_hears_it_as_timed_work) {
  set_up();
  count_from(0);
  listener_t *listener = listen_to(OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_TRANSFER, 0);
  uint32_t value;
  OK(run_count());
  OK(read_counter(&value, 0));
  OK(read_counter(&value, OFFLOAD_FLAG_IMPLICIT));
  const offload_record_t *kernel = only_heard(listener, OFFLOAD_KIND_KERNEL),
                         *copy = only_heard(listener, OFFLOAD_KIND_TRANSFER);
  CHECK(strcmp(kernel->name, "count") == 0 && copy->size == 4 && copy->source == counter);
  CHECK(kernel->timing == OFFLOAD_TIMING_DEVICE && copy->timing == OFFLOAD_TIMING_DEVICE);
  OK(offload_runtime_stop());
}

TEST(bad_arguments_are_refused_and_nothing_runs) {
  set_up();
  uint32_t value;
  count_from(0);
  FAILS(INVALID_ARGUMENT, read_counter(NULL, 0));
  SAYS("the destination is null");
  FAILS(INVALID_ARGUMENT, read_counter(&value, 1 << 9));
  FAILS(INVALID_ARGUMENT,
        offload_memory_copy_now(rig.device, &value, NULL, 4, OFFLOAD_COPY_TO_HOST, 0));
  FAILS(INVALID_ARGUMENT,
        offload_memory_copy_now(rig.device, &value, counter, SIZE_MAX, OFFLOAD_COPY_TO_HOST, 0));
  FAILS(INVALID_ARGUMENT, offload_memory_copy_now(rig.device, &value, counter, 4, 0, 0));

  const offload_launch_t launches[] = {
      SIZED(offload_launch_t, .shared_memory = SIZE_MAX),
      SIZED(offload_launch_t, .block = {1 << 16, 1 << 16, 2}),
      SIZED(offload_launch_t, .arguments = (void *[]){NULL}, .argument_count = 1)};
  for (size_t i = 0; i < LENGTH(launches); i++) {
    FAILS(INVALID_ARGUMENT, offload_kernel_run(count, &launches[i]));
    SAYS("launching \"count\"");
  }
  FAILS(INVALID_ARGUMENT, offload_kernel_run(count, NULL));
  OK(read_counter(&value, 0));
  EQUAL(value, 1);
  EQUAL(stats_of(rig.streams).in_use, 0);

  OK(offload_module_unload(module));
  FAILS(INVALID_HANDLE, run_count());
  OK(offload_runtime_stop());
  FAILS(INVALID_HANDLE, read_counter(&value, 0));
}

static int be_refused_in_host_function(void *unused) {
  uint32_t value;
  FAILS(INVALID_ARGUMENT, run_count());
  FAILS(INVALID_ARGUMENT, read_counter(&value, 0));
  return unused != NULL;
}

static void be_refused_in_child(void) {
  uint32_t value;
  /* Until a child has looked for its default profiler, it takes no fast path at all. */
  CHECK(!profiler_wanted(OFFLOAD_KIND_KERNEL));
  FAILS(FORKED, run_count());
  FAILS(FORKED, read_counter(&value, 0));
  skip_leak_check();
  _exit(0);
}

TEST(a_forked_child_and_a_host_function_are_refused) {
  set_up();
  count_from(0);
  EQUAL(in_child(be_refused_in_child), 0);
  offload_stream_t stream = take_stream(&rig);
  OK(offload_stream_call(stream, be_refused_in_host_function, NULL));
  OK(offload_stream_synchronize(stream));
  OK(offload_runtime_stop());
}

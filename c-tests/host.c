/* The host backend, the runtime's life, and the settings. */

#include "device.h"

#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

TEST(starts_are_counted) {
  size_t count;
  FAILS(NOT_STARTED, offload_device_list(NULL, 0, &count));
  const rig_t rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  OK(offload_runtime_start());
  OK(offload_runtime_stop());
  OK(offload_stream_synchronize(stream));
  FAILS(INVALID_ARGUMENT, pool_destroy(rig.streams));
  OK(offload_runtime_stop());
  FAILS(INVALID_HANDLE, offload_stream_synchronize(stream));
  FAILS(INVALID_HANDLE, pool_release(rig.streams, stream));
  FAILS(NOT_STARTED, offload_runtime_stop());
  CHECK(open_device(0).device != rig.device);
}

TEST(a_stream_has_no_thread_until_it_is_used) {
  const rig_t rig = open_device(0);
  CHECK(stats_of(rig.streams).size == 32 && stats_of(rig.events).size == 32);
  offload_stream_t stream = take_stream(&rig);
  CHECK(is_instrumented() || process_status("Threads") == 1);
  static gate_t gate;
  hold(stream, &gate);
  CHECK(is_instrumented() || process_status("Threads") == 2);
  gate.is_open = true;
  OK(offload_runtime_stop());
}

static int slowly_set(void *flag) {
  usleep(20000);
  *(atomic_bool *)flag = true;
  return 9;
}

TEST(the_synchronous_setting_finishes_each_operation) {
  setenv("OFFLOAD_SYNCHRONOUS", "1", 1);
  const rig_t rig = open_device(0);
  atomic_bool has_run = false;
  FAILS(CALLBACK, offload_stream_call(take_stream(&rig), slowly_set, (void *)&has_run));
  CHECK(has_run);
  OK(offload_runtime_stop());
}

TEST(settings_size_the_pools_and_count_the_devices) {
  setenv("LIBOMPTARGET_NUM_INITIAL_STREAMS", "0", 1);
  setenv("LIBOMPTARGET_NUM_INITIAL_EVENTS", "5", 1);
  setenv("OFFLOAD_HOST_DEVICES", "3", 1);
  OK(offload_runtime_set_host_devices(2));
  const rig_t rig = open_device(2);
  CHECK(stats_of(rig.streams).size == 0 && stats_of(rig.events).size == 5);
  OK(offload_stream_synchronize(take_stream(&rig)));
}

TEST(a_bad_setting_gives_one_warning_and_the_default) {
  setenv("LIBOMPTARGET_NUM_INITIAL_STREAMS", "many", 1);
  capture_stderr();
  open_device(0);
  OK(offload_runtime_stop());
  EQUAL(stats_of(open_device(0).streams).size, 32);
  const char *warning = captured_stderr();
  CONTAINS(warning, "offload: LIBOMPTARGET_NUM_INITIAL_STREAMS: \"many\" is not a number");
  CHECK(strchr(warning, '\n')[1] == '\0');
}

TEST(a_request_beyond_the_hosts_memory_fails_cleanly) {
  const rig_t rig = open_device(0);
  const rlim_t room = ((rlim_t)process_status("VmSize") << 10) + (600 << 20);
  CHECK(is_instrumented() || setrlimit(RLIMIT_AS, &(struct rlimit){room, room}) == 0);
  void *block;
  FAILS(OUT_OF_MEMORY, offload_memory_alloc(rig.device, (size_t)1 << 46, NULL, &block));
  /* The second fits only once the first has left the cache. */
  OK(offload_memory_free(rig.device, allocate(&rig, 400 << 20, NULL), NULL));
  OK(offload_memory_free(rig.device, allocate(&rig, 300 << 20, NULL), NULL));
  OK(try_saxpy(&rig, find_kernel(load_kernels(&rig), "saxpy"), 2));
  OK(offload_runtime_stop());
}

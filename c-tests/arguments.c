/* What the calls for devices and backends make of odd arguments. `offload check` has the rest. */

#include <unistd.h>

#include "device.h"
#include "listener.h"

static offload_backend_info_t backend_at(size_t index) {
  offload_backend_info_t info = SIZED(offload_backend_info_t);
  OK(offload_backend_info(index, &info));
  return info;
}

TEST(a_list_of_backends_is_checked_and_a_refused_one_starts_nothing) {
  FAILS(INVALID_ARGUMENT, offload_runtime_start_backends(NULL));
  FAILS(INVALID_ARGUMENT, offload_runtime_start_backends("host;cuda"));
  FAILS(NOT_FOUND, offload_runtime_start_backends("host,cdua"));
  SAYS("cdua");
  FAILS(NOT_STARTED, offload_runtime_stop());
  OK(offload_runtime_start_backends("-host"));
  const char *reason = backend_at(2).reason;
  OK(offload_runtime_start());
  CONTAINS(reason, "no start has asked");
  EQUAL(backend_at(2).device_count, 1);
  OK(offload_runtime_stop());
  OK(offload_runtime_stop());
}

TEST(a_backend_is_loaded_by_its_path) {
  unsetenv("OFFLOAD_BACKENDS");
  FAILS(NOT_STARTED, offload_backend_load(EXAMPLE_BACKEND));
  OK(offload_runtime_start_backends("host"));
  FAILS(NOT_FOUND, offload_backend_load("/nowhere/libmine.so"));
  SAYS("/nowhere/libmine.so");
  FAILS(NOT_FOUND, offload_backend_load("libm.so.6"));
  SAYS("offload_backend_table");
  OK(offload_backend_load(EXAMPLE_BACKEND));
  FAILS(DUPLICATE, offload_backend_load(EXAMPLE_BACKEND));
  CONTAINS(backend_at(0).name, "example");
  unsetenv("TEST_BACKEND");
  FAILS(INVALID_ARGUMENT,
        offload_stream_adopt(open_device(0).device, NULL, &(offload_stream_t){0}));
  OK(offload_runtime_stop());
  OK(offload_runtime_stop());
}

TEST(a_setting_loads_backends_and_warns_of_those_that_do_not_load) {
  setenv("OFFLOAD_BACKENDS", "example", 1);
  setenv("OFFLOAD_BACKEND_LIBRARIES", "/nowhere/libmine.so::" EXAMPLE_BACKEND, 1);
  capture_stderr();
  OK(offload_runtime_start_backends("example"));
  const char *warnings = captured_stderr();
  CONTAINS(warnings, "OFFLOAD_BACKEND_LIBRARIES: /nowhere/libmine.so: cannot open");
  CHECK(strchr(warnings, '\n')[1] == 0);
  EQUAL(backend_at(0).device_count, 1);
  OK(offload_runtime_stop());
}

TEST(a_bare_name_of_a_library_in_this_folder_gets_a_hint) {
  char folder[] = EXAMPLE_BACKEND;
  char *name = strrchr(folder, '/');
  *name++ = '\0';
  EQUAL(chdir(folder), 0);
  OK(offload_runtime_start_backends("host"));
  FAILS(NOT_FOUND, offload_backend_load(name));
  CONTAINS(offload_last_error(), "write ./");
  OK(offload_runtime_stop());
}

TEST(properties_that_cannot_be_read_or_set_are_named) {
  const rig_t rig = open_device(0);
  uint64_t value = 5;
  FAILS(UNSUPPORTED, offload_device_property(rig.device, 9999, &value));
  FAILS(UNSUPPORTED, offload_device_property(rig.device, OFFLOAD_PROPERTY_PCI_ID, &value));
  SAYS("PciId");
  FAILS(INVALID_ARGUMENT, offload_device_set_property(rig.device, OFFLOAD_PROPERTY_FREE_MEMORY, 1));
  FAILS(INVALID_ARGUMENT, offload_device_set_property(rig.device, OFFLOAD_PROPERTY_IS_CURRENT, 0));
  EQUAL(value, 5);
  OK(offload_runtime_stop());
}

TEST(a_strided_copy_that_makes_no_sense_is_refused) {
  const rig_t rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  char to[64], from[64] = "";
  const offload_strided_copy_t fine =
      SIZED(offload_strided_copy_t, .to = to, .from = from, .width = 4, .height = 3, .depth = 2,
            .to_row_pitch = 8, .direction = OFFLOAD_COPY_TO_HOST, .flags = OFFLOAD_FLAG_BLOCKING);
  listener_t *listener = listen_to(OFFLOAD_KIND_TRANSFER, 0);
#define REFUSED(field, value, words)                                                               \
  do {                                                                                             \
    offload_strided_copy_t copy = fine;                                                            \
    copy.field = value;                                                                            \
    FAILS(INVALID_ARGUMENT, offload_memory_copy_strided(stream, &copy));                           \
    SAYS(words);                                                                                   \
  } while (0)
  REFUSED(from_row_pitch, 3, "source's row pitch");
  REFUSED(to_slice_pitch, 19, "destination's slice pitch");
  REFUSED(from, NULL, "source is null");
  REFUSED(depth, SIZE_MAX / 2, "past the end");
  REFUSED(height, SIZE_MAX, "past the end");
  REFUSED(direction, 0, "direction");
  OK(offload_memory_copy_strided(stream, &fine));
  const offload_record_t *record = only_heard(listener, OFFLOAD_KIND_TRANSFER);
  CHECK(record->size == 24 && record->flags == OFFLOAD_RECORD_STRIDED);
  OK(offload_runtime_stop());
}

TEST(only_events_that_took_the_time_have_a_time_between_them) {
  setenv("OFFLOAD_HOST_DEVICES", "2", 1);
  const rig_t rig = open_device(0), other = open_device(1);
  offload_stream_t stream = take_stream(&rig);
  offload_event_t first = take_event(&rig), second = take_event(&rig), far = take_event(&other);
  int64_t ns;
  OK(offload_event_record_timed(first, stream));
  FAILS(INVALID_ARGUMENT, offload_event_elapsed(first, second, &ns));
  OK(offload_event_record_timed(second, stream));
  OK(offload_event_record(second, stream));
  FAILS(INVALID_ARGUMENT, offload_event_elapsed(first, second, &ns));
  OK(offload_event_record_timed(far, take_stream(&other)));
  FAILS(INVALID_ARGUMENT, offload_event_elapsed(first, far, &ns));
  OK(offload_event_elapsed(first, first, &ns));
  EQUAL(ns, 0);
  OK(offload_runtime_stop());
  OK(offload_runtime_stop());
}

static int release_stream(void *argument) {
  void **loan = argument;
  return pool_release(loan[0], loan[1]);
}

TEST(a_stream_that_a_host_function_released_is_its_own_again_for_the_next_holder) {
  setenv("LIBOMPTARGET_NUM_INITIAL_STREAMS", "2", 1);
  const rig_t rig = open_device(0);
  offload_stream_t own = take_stream(&rig), adopted;
  void *native, *seen;
  FAILS(INVALID_ARGUMENT, offload_stream_adopt(rig.device, NULL, &adopted));
  OK(offload_stream_native(own, &native));
  OK(offload_stream_adopt(rig.device, native, &adopted));
  OK(offload_stream_call(own, release_stream, (void *[]){rig.streams, adopted}));
  OK(offload_stream_synchronize(own));
  CHECK(take_stream(&rig) == adopted);
  OK(offload_stream_native(adopted, &seen));
  CHECK(seen != native);
  OK(offload_runtime_stop());
}

TEST(an_earlier_record_of_an_event_does_not_come_back) {
  static gate_t gate;
  setenv("LIBOMPTARGET_NUM_INITIAL_EVENTS", "2", 1);
  const rig_t rig = open_device(0);
  offload_stream_t busy = take_stream(&rig), idle = take_stream(&rig);
  offload_event_t start = take_event(&rig), end = take_event(&rig);
  int64_t before, after;
  bool is_done;
  hold(busy, &gate);
  OK(offload_event_record_timed(end, busy));
  OK(offload_event_record_timed(start, idle));
  OK(offload_event_record_timed(end, idle));
  OK(offload_event_elapsed(start, end, &before));

  offload_event_t passed_on = take_event(&rig);
  OK(offload_event_record(passed_on, busy));
  while (stats_of(rig.events).in_use < stats_of(rig.events).size)
    take_event(&rig);
  OK(pool_release(rig.events, passed_on));
  CHECK(take_event(&rig) == passed_on);
  OK(offload_event_native(passed_on, &(void *){0}));
  OK(offload_event_query(passed_on, &is_done));
  CHECK(is_done);

  gate.is_open = true;
  OK(offload_stream_synchronize(busy));
  OK(offload_event_elapsed(start, end, &after));
  EQUAL(after, before);
  OK(offload_runtime_stop());
}

static int dawdle(void *is_over) {
  for (int i = 0; i < 100; i++)
    pause_briefly();
  *(_Atomic bool *)is_over = true;
  return 0;
}

TEST(a_free_for_any_stream_waits_on_the_host_too) {
  _Atomic bool is_over = false;
  const rig_t rig = open_device(0);
  OK(offload_stream_call(take_stream(&rig), dawdle, (void *)&is_over));
  OK(offload_memory_free(rig.device, allocate(&rig, 8, NULL), OFFLOAD_ANY_STREAM));
  CHECK(is_over);
  OK(offload_runtime_stop());
}

/* What a record says of why it happened: its range, its location, and its stream's name. */

#include "device.h"
#include "listener.h"

#include <stddef.h>
#include <unistd.h>

static offload_record_t begin_range(const char *name, uint32_t flags) {
  offload_record_t range =
      SIZED(offload_record_t, .kind = OFFLOAD_KIND_RANGE, .name = name, .flags = flags);
  OK(profiler_begin(&range));
  return range;
}

/* The range that a mark of this instant is in. */
static uint64_t present_range(listener_t *listener) {
  OK(profiler_report(&SIZED(offload_record_t, .kind = OFFLOAD_KIND_MARK, .name = "here")));
  return listener->heard[listener->count - 1].record.range;
}

static void *check_no_range(void *listener) {
  EQUAL(present_range(listener), 0);
  return NULL;
}

TEST(ranges_nest_and_belong_to_their_thread) {
  listener_t *listener = listen_to(0, 0);
  const offload_record_t outer = begin_range("outer", 0), inner = begin_range("inner", 0);
  const offload_record_t detached = begin_range("detached", OFFLOAD_RECORD_DETACHED);
  EQUAL(present_range(listener), inner.correlation);
  join(spawn(check_no_range, listener));
  OK(profiler_report(
      &SIZED(offload_record_t, .kind = OFFLOAD_KIND_FILL,
             .location = &SIZED(offload_location_t, .range = detached.correlation))));
  EQUAL(only_heard(listener, OFFLOAD_KIND_FILL)->range, detached.correlation);
  OK(profiler_end(&inner));
  EQUAL(only_heard(listener, OFFLOAD_KIND_RANGE)->range, outer.correlation);
  OK(profiler_end(&detached));
  EQUAL(present_range(listener), outer.correlation);
  OK(profiler_end(&outer));
  EQUAL(present_range(listener), 0);
}

TEST(a_range_that_ends_too_early_takes_those_within_it_along) {
  listener_t *listener = listen_to(0, 0);
  const offload_record_t outer = begin_range("outer", 0), inner = begin_range("inner", 0);
  OK(profiler_end(&outer));
  OK(profiler_end(&inner));
  EQUAL(present_range(listener), 0);
  EQUAL(count_heard(listener, OFFLOAD_KIND_RANGE), 2);
}

TEST(a_range_is_left_though_its_profiler_has_gone) {
  listener_t *first = listen_to(0, 0);
  const offload_record_t range = begin_range("outlives", 0);
  OK(profiler_detach(first->profiler));
  OK(profiler_end(&range));
  EQUAL(begin_range("unheard", 0).correlation, 0);
  EQUAL(present_range(listen_to(0, 0)), 0);
}

static void start_outside_any_range(void) { check_no_range(listen_to(0, 0)); }

TEST(a_forked_child_is_in_no_range) {
  listen_to(0, 0);
  begin_range("parent", 0);
  EQUAL(in_child(start_outside_any_range), 0);
}

TEST(a_record_of_the_first_release_is_in_a_range_and_is_not_overrun) {
  listener_t *listener = listen_to(0, 0);
  const offload_record_t range = begin_range("around", 0);
  offload_record_t old = {.struct_size = offsetof(offload_record_t, range),
                          .kind = OFFLOAD_KIND_KERNEL,
                          .range = 77,
                          .location = (void *)77};
  OK(profiler_begin(&old));
  OK(profiler_end(&old));
  EQUAL(old.range, 77);
  EQUAL(only_heard(listener, OFFLOAD_KIND_KERNEL)->range, range.correlation);
  old.kind = OFFLOAD_KIND_RANGE;
  FAILS(INVALID_ARGUMENT, profiler_begin(&old));
}

TEST(a_record_that_ends_before_construct_is_not_overrun) {
  listener_t *listener = listen_to(0, 0);
  offload_record_t old = {.struct_size = offsetof(offload_record_t, construct),
                          .kind = OFFLOAD_KIND_RANGE,
                          .construct = OFFLOAD_CONSTRUCT_TARGET,
                          .reserved2 = 77};
  OK(profiler_begin(&old));
  OK(profiler_end(&old));
  EQUAL(only_heard(listener, OFFLOAD_KIND_RANGE)->construct, 0);
}

static char place[128];

static void note_place(void *user, const offload_record_t *record, void *data) {
  const offload_location_t *at = record->location;
  (void)data;
  *(uint64_t *)user = record->range;
  snprintf(place, sizeof place, "%s:%u %s %s", at->file, at->line, at->function ?: "-",
           at->variable);
}

static void *synchronize(void *stream) {
  OK(offload_stream_synchronize(stream));
  return NULL;
}

TEST(queued_work_keeps_its_range_and_location_when_it_ends_on_another_thread) {
  static gate_t gate;
  uint64_t heard_range = 0;
  char file[] = "solver.c";
  const rig_t rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  void *block = allocate(&rig, 8, NULL);
  listen_to(OFFLOAD_KIND_RANGE, 0);
  OK(profiler_attach(&SIZED(offload_profiler_config_t, .user = &heard_range,
                            .kinds = OFFLOAD_KIND_FILL, .on_record = note_place),
                     NULL));
  hold(stream, &gate);

  const offload_record_t range = begin_range("step", 0);
  const offload_location_t here =
      SIZED(offload_location_t, .file = file, .line = 12, .variable = "u");
  const offload_location_t *previous = &here;
  OK(profiler_set_location(&here, &previous));
  CHECK(!previous);
  OK(offload_memory_fill(stream, block, 8, "x", 1));
  FAILS(INVALID_ARGUMENT, profiler_set_location(&(offload_location_t){0}, NULL));
  OK(profiler_set_location(NULL, &previous));
  CHECK(previous == &here);
  OK(profiler_end(&range));
  file[0] = '!';

  gate.is_open = true;
  join(spawn(synchronize, stream));
  CONTAINS(place, "solver.c:12 - u");
  EQUAL(heard_range, range.correlation);
  OK(offload_runtime_stop());
}

TEST(host_functions_waits_and_event_records_are_reported) {
  static gate_t gate;
  const rig_t rig = open_device(0);
  offload_stream_t held = take_stream(&rig), waiting = take_stream(&rig);
  offload_event_t event = take_event(&rig);
  listener_t *listener = listen_to(0, 0);
  hold(held, &gate);
  OK(offload_event_record(event, held));
  OK(offload_stream_wait(waiting, event));
  usleep(20000);
  const uint64_t opened = profiler_now();
  gate.is_open = true;
  OK(offload_device_synchronize(rig.device));

  const offload_record_t *function = only_heard(listener, OFFLOAD_KIND_HOST_FUNCTION);
  const offload_record_t *record = only_heard(listener, OFFLOAD_KIND_EVENT_RECORD);
  const offload_record_t *wait = only_heard(listener, OFFLOAD_KIND_STREAM_WAIT);
  CHECK(record->address == event && wait->address == event);
  CHECK(record->stream == function->stream && wait->stream != function->stream);
  for (const offload_record_t *span = function; span; span = span == wait ? NULL : wait) {
    EQUAL(span->timing, OFFLOAD_TIMING_DEVICE);
    /* The simulated clocks drift a little. */
    CHECK(span->end_ns + span->uncertainty_ns + 100000 >= opened);
  }
  OK(offload_runtime_stop());
}

TEST(a_late_profiler_is_told_the_names_of_the_streams_that_are_left) {
  const rig_t rig = open_device(0);
  offload_stream_t kept = take_stream(&rig), trimmed = take_stream(&rig);
  OK(offload_stream_set_name(kept, "first"));
  OK(offload_stream_set_name(kept, "halo"));
  OK(offload_stream_set_name(trimmed, "gone"));
  FAILS(INVALID_ARGUMENT, offload_stream_set_name(kept, NULL));
  OK(pool_release(rig.streams, trimmed));
  OK(pool_trim(rig.streams, 0));
  const offload_record_t *name = only_heard(listen_to(0, 0), OFFLOAD_KIND_STREAM_NAME);
  CHECK(strcmp(name->name, "halo") == 0 && name->stream != 0);
  OK(offload_runtime_stop());
}

TEST(ticks_that_count_from_1970_stay_exact) {
  const uint64_t epoch = 1798000000000000000;
  int32_t device;
  listener_t *listener = listen_to(OFFLOAD_KIND_KERNEL, 0);
  OK(profiler_device_add("old clock", &device));
  OK(profiler_report(&SIZED(offload_record_t, .kind = OFFLOAD_KIND_CLOCK, .device = device,
                            .clock_slope = 1, .clock_offset = -(double)epoch)));
  OK(profiler_report(&SIZED(offload_record_t, .kind = OFFLOAD_KIND_KERNEL, .device = device,
                            .timing = OFFLOAD_TIMING_DEVICE_TICKS, .start_ns = epoch + 1003,
                            .end_ns = epoch + 4004)));
  const offload_record_t *kernel = only_heard(listener, OFFLOAD_KIND_KERNEL);
  CHECK(kernel->start_ns == 1003 && kernel->end_ns == 4004);
}

TEST(a_range_says_by_number_which_construct_it_is) {
  listener_t *listener = listen_to(OFFLOAD_KIND_RANGE, 0);
  offload_record_t range = SIZED(offload_record_t, .kind = OFFLOAD_KIND_RANGE);
  range.construct = OFFLOAD_CONSTRUCT_NOWAIT;
  FAILS(INVALID_ARGUMENT, profiler_begin(&range));
  range.construct = OFFLOAD_CONSTRUCT_UPDATE + 1;
  FAILS(INVALID_ARGUMENT, profiler_begin(&range));
  range.construct = OFFLOAD_CONSTRUCT_EXIT_DATA + OFFLOAD_CONSTRUCT_NOWAIT;
  OK(profiler_begin(&range));
  OK(profiler_end(&range));
  EQUAL(only_heard(listener, OFFLOAD_KIND_RANGE)->construct, range.construct);
}

TEST(a_late_profiler_hears_which_devices_report_themselves) {
  int32_t device;
  OK(profiler_device_add("a plugin's", &device));
  OK(profiler_report(
      &SIZED(offload_record_t, .kind = OFFLOAD_KIND_OPENMP_DEVICE, .device = device, .size = 3)));
  const offload_record_t *heard = only_heard(listen_to(0, 0), OFFLOAD_KIND_OPENMP_DEVICE);
  CHECK(heard->device == device && heard->size == 3);
  OK(profiler_device_remove(device));
  EQUAL(count_heard(listen_to(0, 0), OFFLOAD_KIND_OPENMP_DEVICE), 0);
}

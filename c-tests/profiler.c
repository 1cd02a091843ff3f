/* Profilers, and a plugin that reports to them with no device of ours. */

#include "listener.h"

#include <stdatomic.h>
#include <unistd.h>

static offload_record_t operation(uint32_t kind) { return SIZED(offload_record_t, .kind = kind); }

static void report_event(uint32_t kind) {
  OK(profiler_report(&SIZED(offload_record_t, .kind = kind)));
}

static offload_profiler_t attach(void (*on_record)(void *, const offload_record_t *, void *),
                                 void *user) {
  offload_profiler_t profiler;
  OK(profiler_attach(&SIZED(offload_profiler_config_t, .user = user, .on_record = on_record),
                     &profiler));
  return profiler;
}

TEST(each_profiler_gets_the_kinds_that_it_wants) {
  CHECK(!profiler_wanted(~0U));
  listener_t *kernels = listen_to(OFFLOAD_KIND_KERNEL, 0);
  CHECK(profiler_wanted(OFFLOAD_KIND_KERNEL) && !profiler_wanted(OFFLOAD_KIND_TRANSFER));
  listener_t *all = listen_to(0, 0);
  report_event(OFFLOAD_KIND_KERNEL);
  report_event(OFFLOAD_KIND_TRANSFER);
  CHECK(kernels->count == 1 && all->count == 2);
  OK(profiler_flush(0));
  OK(profiler_detach(all->profiler));
  CHECK(all->flushes == 2 && all->detaches == 1 && !profiler_wanted(OFFLOAD_KIND_TRANSFER));
  report_event(OFFLOAD_KIND_KERNEL);
  CHECK(kernels->count == 2 && all->count == 2);
  FAILS(INVALID_HANDLE, profiler_detach(all->profiler));
}

static void *end_elsewhere(void *record) {
  OK(profiler_end(record));
  return NULL;
}

TEST(a_profilers_pointer_comes_back_at_the_end_on_any_thread) {
  listener_t *listener = listen_to(0, 0);
  offload_record_t first = SIZED(offload_record_t, .kind = OFFLOAD_KIND_KERNEL, .name = "first",
                                 .grid = {1, 2, 3}, .stream = 5),
                   second = operation(OFFLOAD_KIND_ALLOC);
  const uint64_t before = profiler_now();
  OK(profiler_begin(&first));
  OK(profiler_begin(&second));
  CHECK(listener->beginnings == 2 && first.correlation != second.correlation);
  second.status = OFFLOAD_ERROR_OUT_OF_MEMORY;
  OK(profiler_end(&second));
  join(spawn(end_elsewhere, &first));
  EQUAL(listener->heard[0].data, second.correlation);
  EQUAL(listener->heard[1].data, first.correlation);
  EQUAL(only_heard(listener, OFFLOAD_KIND_ALLOC)->status, OFFLOAD_ERROR_OUT_OF_MEMORY);
  const offload_record_t *kernel = only_heard(listener, OFFLOAD_KIND_KERNEL);
  CHECK(strcmp(kernel->name, "first") == 0 && kernel->grid[2] == 3 && kernel->stream == 5);
  CHECK(kernel->start_ns >= before && kernel->timing == OFFLOAD_TIMING_HOST);
  EQUAL(kernel->thread, gettid());
}

TEST(implicit_operations_reach_only_those_who_ask) {
  listener_t *plain = listen_to(0, 0), *curious = listen_to(0, OFFLOAD_PROFILER_IMPLICIT);
  offload_record_t copy = operation(OFFLOAD_KIND_TRANSFER);
  copy.flags = OFFLOAD_RECORD_IMPLICIT;
  OK(profiler_begin(&copy));
  OK(profiler_end(&copy));
  CHECK(plain->count == 0 && plain->beginnings == 0);
  EQUAL(only_heard(curious, OFFLOAD_KIND_TRANSFER)->flags, OFFLOAD_RECORD_IMPLICIT);
}

TEST(device_ticks_are_converted_by_the_last_clock) {
  listener_t *listener = listen_to(0, 0);
  int32_t device;
  OK(profiler_device_add("plugin", &device));
  const offload_record_t kernel =
      SIZED(offload_record_t, .kind = OFFLOAD_KIND_KERNEL, .device = device,
            .timing = OFFLOAD_TIMING_DEVICE_TICKS, .start_ns = 100, .end_ns = 300);
  FAILS(NOT_FOUND, profiler_report(&kernel));
  offload_record_t clock = SIZED(offload_record_t, .kind = OFFLOAD_KIND_CLOCK, .device = device);
  FAILS(INVALID_ARGUMENT, profiler_report(&clock));
  clock.clock_slope = 2.5, clock.clock_offset = 1e6;
  OK(profiler_report(&clock));
  OK(profiler_report(&kernel));
  const offload_record_t *heard = only_heard(listener, OFFLOAD_KIND_KERNEL);
  CHECK(heard->start_ns == 1000250 && heard->end_ns == 1000750);
  EQUAL(heard->timing, OFFLOAD_TIMING_DEVICE);
  CHECK(only_heard(listener, OFFLOAD_KIND_CLOCK)->clock_slope == 2.5);
}

TEST(a_late_profiler_is_told_what_is_still_there) {
  int32_t gone, kept;
  OK(profiler_device_add("gone", &gone));
  OK(profiler_device_add("kept", &kept));
  offload_record_t module = SIZED(offload_record_t, .kind = OFFLOAD_KIND_LOAD, .address = &gone);
  module.device = gone;
  OK(profiler_report(&module));
  module.device = kept;
  OK(profiler_report(&module));
  module.kind = OFFLOAD_KIND_UNLOAD;
  OK(profiler_report(&module));
  module.kind = OFFLOAD_KIND_LOAD, module.address = &kept;
  OK(profiler_report(&module));
  OK(profiler_device_remove(gone));
  FAILS(NOT_FOUND, profiler_device_remove(gone));

  listener_t *late = listen_to(0, 0);
  CHECK(late->count == 2 && strcmp(late->heard[0].name, "kept") == 0);
  CHECK(only_heard(late, OFFLOAD_KIND_LOAD)->address == &kept);
  EQUAL(only_heard(late, OFFLOAD_KIND_DEVICE_INIT)->flags, OFFLOAD_RECORD_REPLAYED);
}

static offload_profiler_t handles[2];
static atomic_int calls, inside;

static void use_the_library_and_leave(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
  calls++;
  report_event(OFFLOAD_KIND_FILL);
  OK(profiler_flush(0));
  OK(profiler_detach(listen_to(0, 0)->profiler));
  OK(profiler_detach(handles[0]));
}

TEST(a_callback_may_call_the_library_and_detach) {
  listener_t *other = listen_to(0, 0);
  handles[0] = attach(use_the_library_and_leave, NULL);
  report_event(OFFLOAD_KIND_KERNEL);
  report_event(OFFLOAD_KIND_KERNEL);
  EQUAL(calls, 1);
  EQUAL(count_heard(other, OFFLOAD_KIND_FILL), 1);
}

/* Each thread is in one profiler's callback, and detaches the other. */
static void detach_the_other(void *user, const offload_record_t *record, void *data) {
  (void)data;
  if (record->size != (uintptr_t)user)
    return;
  inside++;
  AWAIT(inside == 2);
  OK(profiler_detach(handles[1 - record->size]));
}

static void report_own_number(int number) {
  OK(profiler_report(&SIZED(offload_record_t, .kind = OFFLOAD_KIND_FILL, .size = number)));
}

TEST(two_callbacks_may_detach_each_other) {
  handles[0] = attach(detach_the_other, (void *)0);
  handles[1] = attach(detach_the_other, (void *)1);
  on_threads(2, report_own_number);
  CHECK(!profiler_wanted(~0U));
}

static void check_attached(void *is_attached, const offload_record_t *record, void *data) {
  (void)record, (void)data;
  calls++;
  sched_yield();
  CHECK(*(bool *)is_attached);
}

static void report_or_come_and_go(int number) {
  static atomic_bool is_over;
  while (number != 0 && !is_over) {
    report_event(OFFLOAD_KIND_KERNEL);
    sched_yield();
  }
  for (int round = 0; number == 0 && round < 300; round++) {
    /* Not atomic: the detach must order the callbacks before the write. */
    bool is_attached = true;
    const int before = calls;
    offload_profiler_t profiler = attach(check_attached, &is_attached);
    AWAIT(calls != before);
    OK(profiler_detach(profiler));
    is_attached = false;
    sched_yield();
  }
  is_over = true;
}

TEST(no_callback_runs_after_detach_returns) { on_threads(4, report_or_come_and_go); }

TEST(bad_profilers_are_refused) {
  FAILS(INVALID_ARGUMENT, profiler_attach(&SIZED(offload_profiler_config_t), NULL));
  for (int i = 0; i < 32; i++)
    handles[0] = attach(check_attached, NULL);
  const offload_profiler_config_t one_more =
      SIZED(offload_profiler_config_t, .on_record = check_attached);
  FAILS(EXHAUSTED, profiler_attach(&one_more, NULL));
  OK(profiler_detach(handles[0]));
  OK(profiler_attach(&one_more, NULL));
}

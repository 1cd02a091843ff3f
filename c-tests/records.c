/* What profilers hear of a device's work, on any backend. */

#include "device.h"
#include "listener.h"

#include <unistd.h>

TEST(each_hook_fires_with_its_facts) {
  listener_t *listener = listen_to(0, 0);
  const rig_t rig = open_device(0);
  offload_module_t module = load_kernels(&rig);
  offload_stream_t stream = take_stream(&rig);
  char host[1000] = "";
  void *block;
  OK(offload_memory_alloc(rig.device, sizeof host,
                          &SIZED(offload_alloc_options_t, .host_pointer = host), &block));
  OK(offload_memory_copy(stream, block, host, sizeof host, OFFLOAD_COPY_TO_DEVICE, 0));
  OK(offload_kernel_launch(stream, find_kernel(module, "count"),
                           &SIZED(offload_launch_t, .grid = {2, 3}, .block = {4})));
  OK(offload_stream_synchronize(stream));
  EQUAL(count_heard(listener, OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_TRANSFER), 2);
  OK(offload_memory_free(rig.device, block, NULL));
  CHECK(strcmp(only_heard(listener, OFFLOAD_KIND_DEVICE_INIT)->name, rig.info.name) == 0);
  OK(offload_runtime_stop());

  EQUAL(listener->heard[0].record.kind, OFFLOAD_KIND_DEVICE_INIT);
  EQUAL(listener->heard[listener->count - 1].record.kind, OFFLOAD_KIND_DEVICE_DEINIT);
  CHECK(only_heard(listener, OFFLOAD_KIND_LOAD)->address ==
        only_heard(listener, OFFLOAD_KIND_UNLOAD)->address);
  for (uint32_t kind = OFFLOAD_KIND_ALLOC; kind <= OFFLOAD_KIND_FREE; kind *= 2) {
    const offload_record_t *heard = only_heard(listener, kind);
    CHECK(heard->address == block && heard->source == host && heard->size == sizeof host);
  }
  const offload_record_t *copy = only_heard(listener, OFFLOAD_KIND_TRANSFER),
                         *kernel = only_heard(listener, OFFLOAD_KIND_KERNEL);
  CHECK(copy->direction == OFFLOAD_COPY_TO_DEVICE && copy->size == sizeof host);
  CHECK(strcmp(kernel->name, "count") == 0 && kernel->grid[1] == 3 && kernel->block[0] == 4);
  CHECK(kernel->stream != 0 && kernel->stream == copy->stream);
  CHECK(kernel->timing == OFFLOAD_TIMING_DEVICE && kernel->queued_ns <= kernel->start_ns);
  for (const heard_t *heard = listener->heard; heard < listener->heard + listener->count; heard++) {
    CHECK(heard->record.device == rig.info.number && heard->record.thread == (uint32_t)gettid());
    CHECK(heard->record.kind != OFFLOAD_KIND_KERNEL ||
          (uintptr_t)heard->data == kernel->correlation);
  }
}

TEST(failures_are_reported_as_failed) {
  listener_t *listener = listen_to(0, 0);
  const rig_t rig = open_device(0);
  void *block;
  FAILS(OUT_OF_MEMORY, offload_memory_alloc(rig.device, (size_t)1 << 60, NULL, &block));
  EQUAL(only_heard(listener, OFFLOAD_KIND_ALLOC)->status, OFFLOAD_ERROR_OUT_OF_MEMORY);
  FAILS(INVALID_ARGUMENT,
        offload_kernel_launch(take_stream(&rig), find_kernel(load_kernels(&rig), "count"),
                              &SIZED(offload_launch_t, .shared_memory = SIZE_MAX)));
  EQUAL(only_heard(listener, OFFLOAD_KIND_KERNEL)->status, OFFLOAD_ERROR_INVALID_ARGUMENT);
  OK(offload_runtime_stop());
}

TEST(a_runtimes_own_copy_is_hidden_unless_asked_for) {
  listener_t *plain = listen_to(0, 0), *curious = listen_to(0, OFFLOAD_PROFILER_IMPLICIT);
  const rig_t rig = open_device(0);
  OK(offload_memory_copy(take_stream(&rig), allocate(&rig, 4, NULL), "abc", 4,
                         OFFLOAD_COPY_TO_DEVICE, OFFLOAD_FLAG_IMPLICIT | OFFLOAD_FLAG_BLOCKING));
  EQUAL(count_heard(plain, OFFLOAD_KIND_TRANSFER), 0);
  EQUAL(only_heard(curious, OFFLOAD_KIND_TRANSFER)->flags, OFFLOAD_RECORD_IMPLICIT);
  OK(offload_runtime_stop());
}

TEST(a_late_profiler_hears_of_the_device_and_its_modules) {
  const rig_t rig = open_device(0);
  OK(offload_module_unload(load_kernels(&rig)));
  load_kernels(&rig);
  listener_t *late = listen_to(0, 0);
  EQUAL(only_heard(late, OFFLOAD_KIND_DEVICE_INIT)->device, rig.info.number);
  EQUAL(only_heard(late, OFFLOAD_KIND_LOAD)->flags, OFFLOAD_RECORD_REPLAYED);
  OK(offload_runtime_stop());
}

TEST(a_flush_waits_for_pending_work_unless_told_not_to) {
  listener_t *listener = listen_to(OFFLOAD_KIND_KERNEL, 0);
  const rig_t rig = open_device(0);
  offload_kernel_t kernel = find_kernel(load_kernels(&rig), "count");
  offload_stream_t stream = take_stream(&rig);
  static gate_t gate;
  hold(stream, &gate);
  OK(launch_plain(stream, kernel));
  OK(profiler_flush(OFFLOAD_FLUSH_NO_WAIT));
  CHECK(listener->beginnings == 1 && listener->count == 0);
  gate.is_open = true;
  OK(profiler_flush(0));
  EQUAL(listener->count, 1);
  OK(offload_runtime_stop());
}

static rig_t shared_rig;
static int launches_heard;

static void work_in_callback(void *saxpy, const offload_record_t *record, void *data) {
  (void)record, (void)data;
  launches_heard++;
  OK(try_saxpy(&shared_rig, saxpy, 3));
  OK(offload_device_synchronize(shared_rig.device));
}

TEST(a_callback_may_use_the_device) {
  shared_rig = open_device(0);
  offload_kernel_t saxpy = find_kernel(load_kernels(&shared_rig), "saxpy");
  OK(profiler_attach(&SIZED(offload_profiler_config_t, .user = saxpy, .kinds = OFFLOAD_KIND_KERNEL,
                            .on_record = work_in_callback),
                     NULL));
  OK(try_saxpy(&shared_rig, saxpy, 2));
  OK(offload_runtime_stop());
  EQUAL(launches_heard, 1);
}

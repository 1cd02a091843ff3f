/* The program's own streams, events and memory. The driver is simulated, and ends the test on a
 * call with a dead stream, and on two streams that touch a block with nothing to order them. */

#include "driver.h"
#include "listener.h"
#include "settings.h"

enum { SIZE = 4096 };

static rig_t rig;

static offload_stream_t adopt(void *native) {
  offload_stream_t stream;
  OK(offload_stream_adopt(rig.device, native, &stream));
  return stream;
}

static void check_bytes(offload_stream_t stream, const void *block, char value) {
  char seen[SIZE];
  OK(offload_memory_copy(stream, seen, block, SIZE, OFFLOAD_COPY_TO_HOST, OFFLOAD_FLAG_BLOCKING));
  CHECK(seen[0] == value && seen[SIZE - 1] == value);
}

TEST(our_work_is_in_order_with_the_programs) {
  setenv("SIM_DEFAULT_STREAM", "1", 1);
  rig = open_device(0);
  void *natives[] = {sim_stream_create(0), NULL}, *block = sim_alloc(0, SIZE);
  for (size_t i = 0; i < LENGTH(natives); i++) {
    void *seen;
    sim_fill(0, natives[i], block, 1, SIZE);
    offload_stream_t stream = adopt(natives[i]);
    OK(offload_stream_native(stream, &seen));
    CHECK(seen == natives[i]);
    check_bytes(stream, block, 1);
    OK(offload_memory_fill(stream, block, SIZE, "x", 1));
    OK(pool_release(rig.streams, stream));
    sim_fill(0, natives[i], block, 2, SIZE);
    sim_synchronize(0, natives[i]);
  }
  sim_destroy(0, natives[0]);
  sim_destroy(0, block);
  OK(offload_runtime_stop());
}

static void release_with_work_pending(void) {
  start_with_small_pools();
  rig = open_device(0);
  void *native = sim_stream_create(0);
  offload_stream_t stream = adopt(native);
  void *block = allocate(&rig, SIZE, stream);
  sim_hold(0, true);
  OK(offload_memory_fill(stream, block, SIZE, "x", 1));
  sim_fill(0, native, block, 1, SIZE);
  OK(offload_memory_free(rig.device, block, stream));
  OK(pool_release(rig.streams, stream));
  sim_destroy(0, native);

  CHECK(allocate(&rig, SIZE, NULL) != block);
  sim_hold(0, false);
  OK(offload_device_synchronize(rig.device));
  CHECK(allocate(&rig, SIZE, NULL) == block);
  check_bytes(take_stream(&rig), block, 1);
  OK(offload_runtime_stop());
}

TEST(a_release_does_not_wait_and_the_stream_may_go_at_once) {
  traced_and_not(release_with_work_pending);
}

TEST(one_busy_stream_of_the_programs_holds_up_no_other) {
  static gate_t gate;
  start_with_small_pools();
  rig = open_device(0);
  void *busy = sim_stream_create(0), *idle = sim_stream_create(0);
  for (int i = 0; i < 10; i++) {
    offload_stream_t stream = adopt(busy);
    hold(stream, &gate);
    OK(pool_release(rig.streams, stream));
  }
  offload_stream_t stream = adopt(idle);
  OK(offload_stream_synchronize(stream));
  OK(pool_release(rig.streams, stream));
  gate.is_open = true;
  sim_destroy(0, busy);
  sim_destroy(0, idle);
  OK(offload_runtime_stop());
}

TEST(with_all_streams_busy_the_work_that_was_left_comes_first) {
  enum { STREAMS = 256 };
  offload_stream_t streams[STREAMS];
  setenv("LIBOMPTARGET_NUM_INITIAL_STREAMS", "256", 1);
  rig = open_device(0);
  void *native = sim_stream_create(0), *block = allocate(&rig, SIZE, NULL);
  for (int i = 0; i < STREAMS; i++)
    streams[i] = take_stream(&rig);
  sim_hold(0, true);
  OK(offload_memory_fill(streams[0], block, SIZE, "x", 1));
  OK(pool_release(rig.streams, streams[0]));
  CHECK(adopt(native) == streams[0]);
  sim_hold(0, false);
  OK(offload_stream_synchronize(streams[0]));
  check_bytes(streams[1], block, 'x');
  OK(pool_release(rig.streams, streams[0]));
  sim_destroy(0, native);
  OK(offload_runtime_stop());
}

TEST(the_last_stop_lets_go_of_an_adopted_stream_that_is_one_of_ours) {
  void *natives[2];
  rig = open_device(0);
  offload_stream_t streams[] = {take_stream(&rig), take_stream(&rig), take_stream(&rig)};
  OK(offload_stream_native(streams[0], &natives[0]));
  OK(offload_stream_native(streams[2], &natives[1]));
  OK(pool_release(rig.streams, streams[1]));
  for (int i = 0; i < 2; i++)
    OK(offload_memory_fill(adopt(natives[i]), allocate(&rig, 1, NULL), 1, "x", 1));
  OK(offload_runtime_stop());
}

TEST(a_native_stream_keeps_one_number_in_records) {
  listener_t *listener = listen_to(OFFLOAD_KIND_FILL, 0);
  rig = open_device(0);
  void *natives[] = {sim_stream_create(0), sim_stream_create(0)};
  for (int i = 0; i < 4; i++) {
    offload_stream_t stream = i < 3 ? adopt(natives[i % 2]) : take_stream(&rig);
    OK(offload_memory_fill(stream, allocate(&rig, 1, NULL), 1, "x", 1));
    OK(offload_stream_synchronize(stream));
    OK(pool_release(rig.streams, stream));
    EQUAL(listener->heard[i].record.timing, OFFLOAD_TIMING_DEVICE);
  }
#define NUMBER(index) listener->heard[index].record.stream
  CHECK(NUMBER(0) == NUMBER(2) && NUMBER(0) != NUMBER(1) && NUMBER(3) < NUMBER(0));
  sim_destroy(0, natives[0]);
  sim_destroy(0, natives[1]);
  OK(offload_runtime_stop());
}

TEST(a_stream_that_is_of_no_use_is_refused) {
  offload_stream_t stream;
  rig = open_device(0);
  open_device(1);
  void *other = sim_stream_create(1);
  if (!IS_ROCM_5) {
    FAILS(INVALID_ARGUMENT, offload_stream_adopt(rig.device, other, &stream));
    SAYS("another device");
  }
  FAILS(UNSUPPORTED, offload_stream_adopt(rig.device, (void *)2, &stream));
  EQUAL(stats_of(rig.streams).in_use, 0);
  sim_destroy(1, other);
  OK(offload_runtime_stop());
  OK(offload_runtime_stop());
}

TEST(an_adopted_event_orders_streams_both_ways_and_is_not_destroyed) {
  rig = open_device(0);
  void *native = sim_stream_create(0), *own_event = sim_event_create(0), *seen;
  void *block = allocate(&rig, SIZE, NULL);
  offload_stream_t stream = take_stream(&rig);
  offload_event_t event, later = take_event(&rig);
  bool is_done;
  int64_t ns;
  FAILS(INVALID_ARGUMENT, offload_event_adopt(rig.device, NULL, &event));
  OK(offload_event_adopt(rig.device, own_event, &event));
  sim_hold(0, true);
  sim_fill(0, native, block, 1, SIZE);
  sim_record(0, own_event, native);
  OK(offload_event_query(event, &is_done));
  CHECK(!is_done);
  OK(offload_stream_wait(stream, event));
  sim_hold(0, false);
  check_bytes(stream, block, 1);
  OK(offload_event_record_timed(later, stream));
  OK(offload_event_elapsed(event, later, &ns));
  CHECK(ns > -1000 && ns < 100000000000);

  OK(offload_event_record(event, stream));
  OK(offload_event_native(event, &seen));
  CHECK(seen == own_event);
  OK(pool_release(rig.events, event));
  OK(pool_trim(rig.events, 0));
  sim_destroy(0, own_event);
  sim_destroy(0, native);
  OK(offload_runtime_stop());
}

TEST(a_block_that_the_programs_streams_had_waits_for_them) {
  rig = open_device(0);
  void *native = sim_stream_create(0), *block = allocate(&rig, SIZE, NULL);
  sim_fill(0, native, block, 1, SIZE);
  OK(offload_memory_free(rig.device, block, OFFLOAD_ANY_STREAM));
  CHECK(allocate(&rig, SIZE, NULL) == block);
  check_bytes(take_stream(&rig), block, 1);
  sim_destroy(0, native);
  OK(offload_runtime_stop());
}

TEST(the_driver_is_asked_of_blocks_that_are_not_ours) {
  const rig_t rigs[] = {open_device(0), open_device(1)};
  char *block = sim_alloc(1, SIZE);
  offload_memory_info_t info = SIZED(offload_memory_info_t);
  OK(offload_memory_find(block + 9, &info));
  CHECK(info.device == rigs[1].device && info.block == block && info.size == SIZE);
  EQUAL(info.kind, OFFLOAD_MEMORY_DEVICE);
  FAILS(NOT_FOUND, offload_memory_find(&info, &info));
  EQUAL(sim_lingering_error(), 0);
  sim_destroy(1, block);
  OK(offload_runtime_stop());
  OK(offload_runtime_stop());
}

static void copy_rows(void) {
  char from[6][8] = {"abcd", "efgh", "ijkl", "mnop", "qrst", "uvwx"}, seen[13] = "";
  rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  void *block = allocate(&rig, 12, NULL);
  OK(offload_memory_copy_strided(
      stream, &SIZED(offload_strided_copy_t, .to = block, .from = from, .width = 2, .height = 3,
                     .depth = 2, .from_row_pitch = 8, .direction = OFFLOAD_COPY_TO_DEVICE)));
  const uint64_t rows = sim_calls(BY_VENDOR("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"));
  EQUAL(rows, IS_CUDA && getenv("SIM_MAX_PITCH") ? 6 : 0);
  OK(offload_memory_copy(stream, seen, block, 12, OFFLOAD_COPY_TO_HOST, OFFLOAD_FLAG_BLOCKING));
  CONTAINS(seen, "abefijmnqruv");
  OK(offload_runtime_stop());
}

TEST(a_strided_copy_is_the_drivers_own_unless_that_refuses) {
  EQUAL(in_child(copy_rows), 0);
  setenv("SIM_MAX_PITCH", "4", 1);
  copy_rows();
}

static int fill_natively(void *block, void *native) {
  if (block)
    sim_fill(0, native, block, 1, SIZE);
  return block ? 0 : 7;
}

TEST(the_programs_own_work_is_timed_and_counts_as_the_streams) {
  listener_t *listener = listen_to(OFFLOAD_KIND_KERNEL, 0);
  rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  void *block = allocate(&rig, SIZE, stream);
  offload_record_t gemm =
      SIZED(offload_record_t, .kind = OFFLOAD_KIND_KERNEL, .name = "gemm", .device = 99);
  sim_hold(0, true);
  OK(offload_stream_submit(stream, &gemm, fill_natively, block));
  OK(offload_memory_free(rig.device, block, stream));
  CHECK(allocate(&rig, SIZE, NULL) != block && listener->count == 0);
  sim_hold(0, false);
  const uint64_t waits = sim_calls(BY_VENDOR("cuStreamSynchronize", "hipStreamSynchronize"));
  for (bool is_done = false; !is_done;)
    OK(offload_stream_query(stream, &is_done));
  EQUAL(sim_calls(BY_VENDOR("cuStreamSynchronize", "hipStreamSynchronize")), waits);
  const offload_record_t *heard = only_heard(listener, OFFLOAD_KIND_KERNEL);
  CHECK(heard->timing == OFFLOAD_TIMING_DEVICE && heard->device == rig.info.number &&
        heard->stream);
  CONTAINS(heard->name, "gemm");

  FAILS(CALLBACK, offload_stream_submit(stream, &gemm, fill_natively, NULL));
  SAYS("returned 7");
  gemm.kind = OFFLOAD_KIND_ALLOC;
  FAILS(INVALID_ARGUMENT, offload_stream_submit(stream, &gemm, fill_natively, NULL));
  OK(offload_runtime_stop());
}

static void submit_fill(offload_stream_t stream, void *block) {
  OK(offload_stream_submit(stream, &SIZED(offload_record_t, .kind = OFFLOAD_KIND_KERNEL),
                           fill_natively, block));
}

/* Leaves a record pending on a released stream, and waits with the driver's own call. */
static void work_unseen(void *native, void *block) {
  offload_stream_t stream = adopt(native);
  sim_hold(0, true);
  submit_fill(stream, block);
  OK(pool_release(rig.streams, stream));
  sim_hold(0, false);
  sim_synchronize(0, native);
}

TEST(work_that_the_program_waited_for_is_reported_at_a_release_or_the_next_adoption) {
  listener_t *listener = listen_to(OFFLOAD_KIND_KERNEL, 0);
  rig = open_device(0);
  void *native = sim_stream_create(0), *block = sim_alloc(0, SIZE);
  for (int i = 0; i < 10; i++) {
    work_unseen(native, block);
    offload_stream_t stream = adopt(native);
    EQUAL(listener->count, 2 * i + 1);
    submit_fill(stream, block);
    sim_synchronize(0, native);
    OK(pool_release(rig.streams, stream));
    EQUAL(listener->count, 2 * i + 2);
  }
  for (int i = 0; i < listener->count; i++)
    EQUAL(listener->heard[i].record.timing, OFFLOAD_TIMING_DEVICE);
  sim_destroy(0, native);
  sim_destroy(0, block);
  OK(offload_runtime_stop());
}

static int bounded;

static void count_bounded(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)data;
  bounded += record->timing == OFFLOAD_TIMING_BOUNDS;
}

static int counter(offload_profiler_config_t *config) {
  config->kinds = OFFLOAD_KIND_KERNEL;
  config->on_record = count_bounded;
  return 0;
}

static void check_at_exit(void) {
  EQUAL(bounded, 1);
  skip_leak_check();
  _Exit(0);
}

static void exit_after_unseen_work(void) {
  unsetenv("SIM_EXPECT_CLEAN");
  atexit(check_at_exit);
  OK(profiler_set_default(counter));
  rig = open_device(0);
  work_unseen(sim_stream_create(0), sim_alloc(0, SIZE));
  exit(1);
}

TEST(the_last_such_work_is_reported_at_exit) { EQUAL(in_child(exit_after_unseen_work), 0); }

/* The host's fast paths: work on the calling thread, and a warm allocation and free. Each must give
 * way to the full call wherever that has more to do. */

#include "device.h"
#include "listener.h"

#include <stdatomic.h>
#include <unistd.h>

static rig_t rig;
static offload_module_t module;

static void set_up(void) {
  size_t size;
  const unsigned char *image = read_file(CALLING_KERNEL, &size);
  rig = open_device(0);
  OK(offload_module_load(rig.device, image, size, &module));
}

static void run_as_kernel(void (*function)(void)) {
  OK(offload_kernel_run(
      find_kernel(module, "call"),
      &SIZED(offload_launch_t, .arguments = (void *[]){(void *)&function}, .argument_count = 1)));
}

/* Leaves a block out and a freed one cached, so that the next allocation or free is warm. */
static void *warm_up(const rig_t *which) {
  void *blocks[] = {allocate(which, 100, NULL), allocate(which, 100, NULL)};
  for (size_t i = 0; i < LENGTH(blocks); i++)
    OK(offload_memory_free(which->device, blocks[i], NULL));
  return allocate(which, 100, NULL);
}

static pid_t kernel_thread;
static void note_thread(void) { kernel_thread = gettid(); }

TEST(unwatched_work_takes_no_stream) {
  set_up();
  listener_t *loans = listen_to(OFFLOAD_KIND_POOL, 0);
  uintptr_t sum = 0, *out = &sum, one = 1, copied = 0;
  run_as_kernel(note_thread);
  EQUAL(kernel_thread, gettid());
  void *arguments[] = {(void *)&out, &one, &one, &one, &one, &one, &one, &one, &one, &one};
  OK(offload_kernel_run(find_kernel(module, "add_nine"),
                        &SIZED(offload_launch_t, .arguments = arguments, .argument_count = 10)));
  OK(offload_memory_copy_now(rig.device, &copied, &sum, sizeof sum, OFFLOAD_COPY_ON_DEVICE, 0));
  EQUAL(copied, 9);
  EQUAL(loans->count, 0);
  OK(offload_runtime_stop());
}

static atomic_bool has_started;
static int linger(void *unused) {
  has_started = true;
  usleep(20000);
  return unused != NULL;
}

TEST(a_watched_kernel_keeps_to_the_caller_behind_abandoned_work) {
  setenv("LIBOMPTARGET_NUM_INITIAL_STREAMS", "1", 1);
  set_up();
  listen_to(OFFLOAD_KIND_KERNEL, 0);
  offload_stream_t stream = take_stream(&rig);
  OK(offload_stream_call(stream, linger, NULL));
  AWAIT(has_started);
  OK(pool_release(rig.streams, stream));
  run_as_kernel(note_thread);
  EQUAL(kernel_thread, gettid());
  OK(offload_runtime_stop());
}

static void stop_and_go_on(void) {
  void *block = warm_up(&rig), *refused;
  OK(offload_runtime_stop());
  memset(block, 1, 100);
  FAILS(INVALID_HANDLE, offload_memory_alloc(rig.device, 100, NULL, &refused));
  FAILS(INVALID_HANDLE, offload_memory_free(rig.device, block, NULL));
}

TEST(a_running_kernel_keeps_its_code_and_memory_but_not_the_handles) {
  set_up();
  listener_t *ends = listen_to(OFFLOAD_KIND_DEVICE_DEINIT, 0);
  run_as_kernel(stop_and_go_on);
  EQUAL(ends->count, 1);
}

TEST(an_old_handle_does_not_reach_the_next_devices_blocks) {
  const rig_t old = open_device(0);
  warm_up(&old);
  OK(offload_runtime_stop());
  rig = open_device(0);
  void *block = warm_up(&rig), *refused;
  FAILS(INVALID_HANDLE, offload_memory_alloc(old.device, 100, NULL, &refused));
  FAILS(INVALID_HANDLE, offload_memory_free(old.device, block, NULL));
  const offload_memory_stats_t stats = memory_stats(&rig);
  CHECK(stats.blocks_in_use == 1 && stats.bytes_cached == 256 && stats.hits == 1);
  OK(offload_runtime_stop());
}

static void *inherited;

static void be_refused_in_child(void) {
  void *refused;
  /* Until a child has looked for its default profiler, it takes no fast path at all. */
  CHECK(!profiler_wanted(OFFLOAD_KIND_ALLOC));
  FAILS(FORKED, offload_memory_alloc(rig.device, 100, NULL, &refused));
  FAILS(FORKED, offload_memory_free(rig.device, inherited, NULL));
  skip_leak_check();
  _exit(0);
}

TEST(a_warm_call_is_checked_and_heard_like_any_other) {
  rig = open_device(0);
  inherited = warm_up(&rig);
  void *block;
  EQUAL(in_child(be_refused_in_child), 0);
  FAILS(INVALID_ARGUMENT,
        offload_memory_alloc(rig.device, 100, &SIZED(offload_alloc_options_t, .alignment = 3),
                             &block));
  OK(offload_memory_alloc(rig.device, 0, NULL, &block));
  CHECK(block == NULL);
  OK(offload_memory_alloc(rig.device, 100, &SIZED(offload_alloc_options_t, .alignment = 1 << 16),
                          &block));
  EQUAL((uintptr_t)block % (1 << 16), 0);

  block = allocate(&rig, 99, NULL);
  listener_t *listener = listen_to(OFFLOAD_KIND_ALLOC | OFFLOAD_KIND_FREE, 0);
  OK(offload_memory_free(rig.device, block, NULL));
  CHECK(allocate(&rig, 100, NULL) == block);
  EQUAL(only_heard(listener, OFFLOAD_KIND_FREE)->size, 99);
  EQUAL(only_heard(listener, OFFLOAD_KIND_ALLOC)->size, 100);
  OK(offload_runtime_stop());
}

TEST(a_warm_free_waits_for_queued_work) {
  rig = open_device(0);
  void *block = warm_up(&rig);
  static gate_t gate;
  hold(take_stream(&rig), &gate);
  OK(offload_memory_free(rig.device, block, NULL));
  CHECK(allocate(&rig, 100, NULL) != block && allocate(&rig, 100, NULL) != block);
  gate.is_open = true;
  OK(offload_runtime_stop());
}

TEST(every_class_is_reused_when_many_are_cached) {
  enum { CLASSES = 13 * 8 };
  rig = open_device(0);
  for (int round = 0; round < 3; round++) {
    void *blocks[CLASSES];
    for (size_t i = 0; i < CLASSES; i++) {
      const offload_alloc_options_t options =
          SIZED(offload_alloc_options_t, .alignment = 256 << i % 8);
      OK(offload_memory_alloc(rig.device, 256 << i / 8, &options, &blocks[i]));
      EQUAL((uintptr_t)blocks[i] % options.alignment, 0);
      memset(blocks[i], 1, 256 << i / 8);
    }
    for (size_t i = 0; i < CLASSES; i++)
      OK(offload_memory_free(rig.device, blocks[i], NULL));
  }
  const offload_memory_stats_t stats = memory_stats(&rig);
  CHECK(stats.misses == CLASSES && stats.hits == 2 * CLASSES && stats.bytes_in_use == 0);
  OK(offload_runtime_stop());
}

TEST(a_trim_takes_the_oldest_of_very_many_blocks) {
  const size_t count = is_instrumented() ? 1000 : 200000;
  void **blocks = (void **)calloc(count, sizeof *blocks);
  rig = open_device(0);
  for (size_t i = 0; i < count; i++)
    blocks[i] = allocate(&rig, 256, NULL);
  for (size_t i = 0; i < count; i++)
    OK(offload_memory_free(rig.device, blocks[i], NULL));
  OK(offload_memory_trim(rig.device, 2 * 256));
  CHECK(allocate(&rig, 256, NULL) == blocks[count - 1]);
  CHECK(allocate(&rig, 256, NULL) == blocks[count - 2]);
  EQUAL(memory_stats(&rig).bytes_cached, 0);
  free((void *)blocks);
  OK(offload_runtime_stop());
}

static void allocate_until_stopped(int number) {
  if (number == 0) {
    AWAIT(memory_stats(&rig).hits > 100);
    OK(offload_runtime_stop());
    return;
  }
  void *block;
  offload_status_t status;
  do
    status = offload_memory_alloc(rig.device, 100, NULL, &block)
                 ?: offload_memory_free(rig.device, block, NULL);
  while (status == OFFLOAD_OK);
  EQUAL(status, OFFLOAD_ERROR_INVALID_HANDLE);
}

TEST(warm_calls_may_race_with_the_last_stop) {
  for (int round = 0; round < (is_instrumented() ? 2 : 30); round++) {
    rig = open_device(0);
    on_threads(3, allocate_until_stopped);
  }
}

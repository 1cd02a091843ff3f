/* Pools stay near their peak use, and queues have an end. */

#include "device.h"
#include "settings.h"
#include "task.h"

enum { SMALL_MULTIPLE = 4 };

static offload_pool_t pool;
static atomic_long made, alive, being_destroyed;
static gate_t gate;

static int create(void *user, void **resource) {
  *resource = (void *)++made;
  alive++;
  return user != NULL;
}

static int destroy(void *user, void *resource) {
  (void)resource;
  being_destroyed++;
  AWAIT(gate.is_open);
  alive--;
  return user != NULL;
}

static void make_pool(void) {
  OK(pool_create(&SIZED(offload_pool_config_t, .create = create, .destroy = destroy), &pool));
}

static void borrow(offload_pool_t from, size_t count) {
  void *resources[8];
  for (size_t i = 0; i < count; i++)
    OK(pool_acquire(from, &resources[i]));
  for (size_t i = 0; i < count; i++)
    OK(pool_release(from, resources[i]));
}

static void trim_all(void) { OK(pool_trim(pool, 0)); }

TEST(what_slow_trims_still_hold_does_not_make_a_pool_grow_faster) {
  enum { PEAK = 2 };
  task_t trimmers[12];
  make_pool();
  for (size_t i = 0; i < LENGTH(trimmers); i++) {
    const long made_before = made, destroys_before = being_destroyed;
    borrow(pool, PEAK);
    CHECK(made - made_before <= SMALL_MULTIPLE * PEAK);
    start_task(&trimmers[i], trim_all);
    AWAIT(being_destroyed > destroys_before);
  }
  gate.is_open = true;
  for (size_t i = 0; i < LENGTH(trimmers); i++)
    finish_task(&trimmers[i]);
  OK(pool_destroy(pool));
  EQUAL(alive, 0);
}

enum { THREADS = 4, MOST_HELD = 2 };

static void borrow_and_trim(int number) {
  uint64_t seed = number + 1;
  for (int i = 0; i < (is_instrumented() ? 300 : 5000); i++) {
    borrow(pool, 1 + pick(&seed, MOST_HELD));
    if (pick(&seed, 4) == 0)
      OK(pool_trim(pool, pick(&seed, 4)));
    /* Besides what the pool keeps, each thread may be destroying as much again. */
    CHECK(stats_of(pool).size <= (THREADS + 1) * SMALL_MULTIPLE * THREADS * MOST_HELD);
  }
}

static void trim_each_kind_of_pool(void) {
  gate.is_open = true;
  start_with_small_pools();
  make_pool();
  const rig_t rig = open_device(0);
  const offload_pool_t pools[] = {pool, rig.streams, rig.events};
  for (size_t i = 0; i < LENGTH(pools); i++) {
    pool = pools[i];
    on_threads(THREADS, borrow_and_trim);
    CHECK(stats_of(pool).size <= SMALL_MULTIPLE * THREADS * MOST_HELD);
  }
  OK(offload_runtime_stop());
}

TEST(every_pool_stays_small_under_a_random_mix_of_trims) {
  under_each_setting(trim_each_kind_of_pool);
}

enum { TASKS = 8 };
static atomic_int arrived;

static int meet_the_others(void *unused) {
  arrived++;
  AWAIT(arrived == TASKS);
  return unused != NULL;
}

static void overlap_tasks(void) {
  const rig_t rig = open_device(0);
  for (int i = 0; i < TASKS; i++) {
    offload_stream_t stream = take_stream(&rig);
    OK(offload_stream_call(stream, meet_the_others, NULL));
    OK(pool_release(rig.streams, stream));
  }
  AWAIT(arrived == TASKS);
  OK(offload_runtime_stop());
}

TEST(tasks_that_each_release_a_busy_stream_overlap) { under_each_setting(overlap_tasks); }

TEST(releasing_busy_streams_does_not_grow_their_pool_without_end) {
  const rig_t rig = open_device(0);
  const size_t at_first = stats_of(rig.streams).size;
  for (int i = 0; i < 1000; i++) {
    offload_stream_t stream = take_stream(&rig);
    hold(stream, &gate);
    OK(pool_release(rig.streams, stream));
    CHECK(stats_of(rig.streams).size <= SMALL_MULTIPLE * at_first);
  }
  gate.is_open = true;
  OK(offload_runtime_stop());
}

enum { LEAST_BACKLOG = 1024, MOST_BACKLOG = 65536 };
typedef enum { LAUNCH, FILL, COPY, HOST_FUNCTION, WAIT, TIMED_RECORD, OPERATIONS } operation_t;

static operation_t operation;
static offload_stream_t stream;
static offload_event_t event;
static offload_kernel_t kernel;
static char *block;
static atomic_long queued;

static int do_nothing(void *unused) { return unused != NULL; }

static void queue_until_let_go(void) {
  while (!gate.is_open) {
    OK(operation == LAUNCH ? launch_plain(stream, kernel)
       : operation == FILL ? offload_memory_fill(stream, block, 1, "x", 1)
       : operation == COPY
           ? offload_memory_copy(stream, block, block + 1, 1, OFFLOAD_COPY_ON_DEVICE, 0)
       : operation == TIMED_RECORD  ? offload_event_record_timed(event, stream)
       : operation == HOST_FUNCTION ? offload_stream_call(stream, do_nothing, NULL)
                                    : offload_stream_wait(stream, event));
    CHECK(++queued <= MOST_BACKLOG + 1);
  }
}

static void fill_a_held_stream(void) {
  task_t producer;
  const rig_t rig = open_device(0);
  /* A GPU's driver bounds its own queue, which the simulated one does not. */
  const bool is_ours = getenv("OFFLOAD_TRACE") && operation <= WAIT;
  if (is_ours || strcmp(rig.info.backend, "host") == 0) {
    offload_stream_t other = take_stream(&rig);
    stream = take_stream(&rig);
    event = take_event(&rig);
    kernel = find_kernel(load_kernels(&rig), "count");
    block = allocate(&rig, 2, NULL);
    OK(offload_memory_fill(stream, block, 2, "x", 1));
    OK(offload_stream_synchronize(stream));
    hold(other, &gate);
    hold(stream, &gate);
    OK(offload_event_record(event, other));
    start_task(&producer, queue_until_let_go);
    /* Timing an operation may take places in the queue too. */
    AWAIT(queued >= LEAST_BACKLOG / 4);
    await_stuck(&producer);
    gate.is_open = true;
    finish_task(&producer);
  }
  OK(offload_runtime_stop());
}

TEST(a_caller_waits_when_a_streams_backlog_is_full) {
  for (operation = LAUNCH; operation < OPERATIONS; operation++)
    traced_and_not(fill_a_held_stream);
}

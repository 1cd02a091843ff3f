/* Seeded random calls on several threads, among trims, stops, forks, plugin loads and profilers
 * that call the library. Each thread has a model of what its blocks hold.
 *
 * While a thread has a start of its own, each of its calls must succeed. After its stop it goes on
 * with the same handles, and each call either is right or finds them stale. */

#include "guest.h"
#include "settings.h"
#include "tour.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 3, BLOCKS = 4, MAX_SIZE = 6000, RESOURCES = 4096 };

typedef struct {
  void *address;
  size_t size;
  unsigned char value;
} block_t;

/* What a thread has from one start. It is kept to the end, since a copy may still be on its way
 * into `read_back` when the handles go stale. */
typedef struct life_t {
  rig_t rig;
  bool has_start, is_stale;
  /* All its queued work is ordered before the end of this stream. */
  void *stream;
  void *event;
  offload_module_t module;
  offload_kernel_t count;
  uint32_t counter;
  block_t blocks[BLOCKS];
  unsigned char read_back[MAX_SIZE];
  struct life_t *earlier;
} life_t;

typedef struct {
  offload_profiler_t handle;
  atomic_int running, detaches;
} watcher_t;

static uint64_t first_seed;
static _Thread_local uint64_t seed;
static _Thread_local int thread_number;
static _Thread_local life_t *life;
static _Thread_local watcher_t *watcher;
static life_t *lives[THREADS];
static _Atomic(offload_device_t) latest_device;
static atomic_long checked_blocks, stale_lives, forks, plugin_loads, callbacks_calls;

static bool one_in(uint32_t odds) { return pick(&seed, odds) == 0; }

static bool succeeds(const char *file, int line, const char *call, offload_status_t status) {
  if (!life->has_start && status == OFFLOAD_ERROR_INVALID_HANDLE)
    life->is_stale = true;
  else
    check_status(file, line, call, status, OFFLOAD_OK);
  return status == OFFLOAD_OK;
}

/* Makes the call unless the handles are known to be stale, and says whether it succeeded. */
#define CALL(call) (!life->is_stale && succeeds(HERE, #call, call))

static void start(void) {
  life_t *next = calloc(1, sizeof *next);
  CHECK(next);
  *next = (life_t){.rig = open_device(0), .has_start = true, .counter = 7, .earlier = life};
  lives[thread_number] = life = next;
  latest_device = life->rig.device;
  life->stream = take_stream(&life->rig);
  life->event = take_event(&life->rig);
  life->module = load_kernels(&life->rig);
  life->count = find_kernel(life->module, "count");
}

static void stop(void) {
  if (life->has_start) {
    life->has_start = false;
    OK(offload_runtime_stop());
  }
}

static block_t *any_block(void) { return &life->blocks[pick(&seed, BLOCKS)]; }

static void write_block(block_t *block) {
  block->value = pick(&seed, 256);
  (void)CALL(offload_memory_fill(life->stream, block->address, block->size, &block->value, 1));
}

static void alloc_or_free(void) {
  block_t *block = any_block();
  offload_stream_t stream = one_in(2) ? life->stream : NULL;
  if (block->address) {
    (void)CALL(offload_memory_free(life->rig.device, block->address, stream));
    block->address = NULL;
    return;
  }
  /* Few sizes, so that threads get each other's blocks. */
  block->size = MAX_SIZE >> 3 * pick(&seed, 3);
  const offload_alloc_options_t options = SIZED(offload_alloc_options_t, .stream = stream);
  if (CALL(offload_memory_alloc(life->rig.device, block->size, &options, &block->address)))
    write_block(block);
}

static void rewrite(void) {
  block_t *block = any_block();
  if (block->address)
    write_block(block);
}

static bool read_back(const void *from, size_t size) {
  if (one_in(2))
    return CALL(offload_memory_copy(life->stream, life->read_back, from, size, OFFLOAD_COPY_TO_HOST,
                                    OFFLOAD_FLAG_BLOCKING));
  return CALL(offload_stream_synchronize(life->stream)) &&
         CALL(offload_memory_copy_now(life->rig.device, life->read_back, from, size,
                                      OFFLOAD_COPY_TO_HOST, 0));
}

static void check_block(void) {
  const block_t *block = any_block();
  if (block->address && read_back(block->address, block->size)) {
    for (size_t i = 0; i < block->size; i++)
      EQUAL(life->read_back[i], block->value);
    checked_blocks++;
  }
}

static void launch(void) {
  life->counter += one_in(3) ? CALL(offload_stream_synchronize(life->stream)) &&
                                   CALL(offload_kernel_run(life->count, &SIZED(offload_launch_t)))
                             : CALL(launch_plain(life->stream, life->count));
}

static void check_counter(void) {
  void *global;
  if (CALL(offload_module_global(life->module, "counter", &global, NULL)) && read_back(global, 4))
    CHECK(memcmp(life->read_back, &life->counter, 4) == 0);
}

/* The old stream goes back with its work pending. */
static void change_stream(void) {
  void *next;
  if (CALL(pool_acquire(life->rig.streams, &next)) &&
      CALL(offload_event_record(life->event, life->stream)) &&
      CALL(offload_stream_wait(next, life->event)) &&
      CALL(pool_release(life->rig.streams, life->stream)))
    life->stream = next;
}

static void trim(void) {
  if (one_in(2))
    (void)CALL(offload_memory_trim(life->rig.device, pick(&seed, 2) * MAX_SIZE));
  else
    (void)CALL(pool_trim(one_in(2) ? life->rig.streams : life->rig.events, pick(&seed, 3)));
}

static void wait_or_ask(void) {
  bool is_done;
  const uint32_t choice = pick(&seed, 4);
  (void)CALL(choice == 0   ? offload_device_synchronize(life->rig.device)
             : choice == 1 ? offload_stream_query(life->stream, &is_done)
             : choice == 2 ? offload_event_synchronize(life->event)
                           : profiler_flush(pick(&seed, 2)));
}

static offload_pool_t shared_pool;
static atomic_bool is_out[RESOURCES], exists[RESOURCES];

static int create(void *user, void **resource) {
  uintptr_t number = 0;
  while (atomic_exchange(&exists[number], true))
    CHECK(++number < RESOURCES);
  *resource = (void *)number;
  return user != NULL;
}

static int destroy(void *user, void *resource) {
  CHECK(!is_out[(uintptr_t)resource] && atomic_exchange(&exists[(uintptr_t)resource], false));
  return user != NULL;
}

static void use_shared_pool(void) {
  void *resource;
  OK(pool_acquire(shared_pool, &resource));
  CHECK(exists[(uintptr_t)resource] && !atomic_exchange(&is_out[(uintptr_t)resource], true));
  if (one_in(4))
    OK(pool_trim(shared_pool, pick(&seed, 2)));
  is_out[(uintptr_t)resource] = false;
  OK(pool_release(shared_pool, resource));
}

static offload_status_t use_latest_device(void) {
  offload_device_t device = latest_device;
  offload_pool_t streams;
  void *block;
  switch (pick(&seed, 5)) {
  case 0:
    return offload_memory_stats(device, &SIZED(offload_memory_stats_t));
  case 1:
    return offload_memory_trim(device, 0);
  case 2:
    return offload_device_pools(device, &streams, NULL) ?: pool_trim(streams, 0);
  case 3:
    return profiler_flush(OFFLOAD_FLUSH_NO_WAIT);
  default:
    return offload_memory_alloc(device, MAX_SIZE, NULL, &block)
               ?: offload_memory_copy_now(device, block, "x", 1, OFFLOAD_COPY_TO_DEVICE, 0)
               ?: offload_memory_free(device, block, NULL);
  }
}

static void on_record(void *user, const offload_record_t *record, void *data) {
  static _Thread_local bool is_nested;
  watcher_t *own = user;
  (void)data;
  own->running++;
  CHECK(own->detaches == 0 && record->start_ns <= record->end_ns);
  if (!is_nested && one_in(8)) {
    is_nested = true;
    use_shared_pool();
    const offload_status_t status = use_latest_device();
    if (status != OFFLOAD_OK)
      FAILS(INVALID_HANDLE, status);
    callbacks_calls++;
    is_nested = false;
  }
  own->running--;
}

static void on_detach(void *user) {
  watcher_t *own = user;
  CHECK(own->running == 0 && own->detaches++ == 0);
}

static void attach_or_detach(void) {
  if (watcher) {
    OK(profiler_detach(watcher->handle));
    EQUAL(watcher->detaches, 1);
    free(watcher);
    watcher = NULL;
  } else {
    CHECK((watcher = calloc(1, sizeof *watcher)));
    OK(profiler_attach(&SIZED(offload_profiler_config_t, .user = watcher, .on_record = on_record,
                              .on_detach = on_detach),
                       &watcher->handle));
  }
}

/* The C library leaves the loader broken in the child of a fork that meets the program's dlopen. */
static pthread_rwlock_t no_fork = PTHREAD_RWLOCK_INITIALIZER;

void guest_is_opening(void) { take_tour(); }
void guest_is_closing(void) { take_tour(); }

static void load_plugin(void) {
  char path[sizeof PLUGINS + 32];
  snprintf(path, sizeof path, PLUGINS "/libguest_%d.so", thread_number);
  pthread_rwlock_rdlock(&no_fork);
  void *library = dlopen(path, RTLD_NOW);
  CHECK(library && dlclose(library) == 0);
  pthread_rwlock_unlock(&no_fork);
  plugin_loads++;
}

static void live_as_child(void) {
  void *resource;
  FAILS(FORKED, pool_acquire(shared_pool, &resource));
  if (life->has_start)
    FAILS(FORKED, offload_stream_synchronize(life->stream));
  take_host_tour();
  /* The simulated driver's exit handler would take a lock that the parent may have held. */
  _exit(0);
}

static void fork_a_child(void) {
  pthread_rwlock_wrlock(&no_fork);
  /* A sanitizer may itself hold a lock at the fork. */
  EQUAL(is_instrumented() ? 0 : in_child(live_as_child), 0);
  pthread_rwlock_unlock(&no_fork);
  forks++;
}

static const struct {
  void (*take)(void);
  uint32_t weight;
} steps[] = {
    {alloc_or_free, 40},   {rewrite, 15},         {check_block, 25}, {launch, 15},
    {check_counter, 5},    {change_stream, 15},   {trim, 10},        {wait_or_ask, 10},
    {use_shared_pool, 15}, {attach_or_detach, 5}, {stop, 12},        {load_plugin, 1},
    {fork_a_child, 1},
};

static void take_random_step(void) {
  uint32_t total = 0;
  for (size_t i = 0; i < LENGTH(steps); i++)
    total += steps[i].weight;
  size_t chosen = 0;
  for (uint32_t left = pick(&seed, total); left >= steps[chosen].weight; chosen++)
    left -= steps[chosen].weight;
  steps[chosen].take();
}

static void live(int number) {
  thread_number = number;
  seed = first_seed * THREADS + number;
  start();
  for (int i = 0; i < 2000; i++) {
    take_random_step();
    stale_lives += life->is_stale;
    if (life->is_stale || (!life->has_start && one_in(30)))
      start();
  }
  stop();
  if (watcher)
    attach_or_detach();
}

static void run(void) {
  start_with_small_pools();
  OK(pool_create(&SIZED(offload_pool_config_t, .create = create, .destroy = destroy),
                 &shared_pool));
  /* So that no fork meets the simulated driver's first call. */
  take_tour();
  on_threads(THREADS, live);
  FAILS(NOT_STARTED, offload_runtime_stop());
  OK(pool_destroy(shared_pool));
  for (int i = 0; i < RESOURCES; i++)
    CHECK(!exists[i]);
  /* The threads' interleaving decides these, so the bounds are far below what is usual. */
  CHECK(checked_blocks > 0 && stale_lives > 0 && callbacks_calls > 0 && forks + plugin_loads > 0);
}

TEST(random_calls_on_several_threads_keep_to_the_model) {
  const uint64_t seeds = strtoul(getenv("MODEL_SEEDS") ?: "2", NULL, 10);
  for (first_seed = 1; first_seed <= (is_instrumented() ? 1 : seeds); first_seed++) {
    printf("seed %d\n", (int)first_seed);
    under_each_setting(run);
  }
}

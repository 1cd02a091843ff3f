/* Living in someone else's process: teardown, exit, fork, and many short lives. */

#include "device.h"
#include "plugin.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_size_t made, destroyed;

static int create(void *user, void **resource) {
  (void)user;
  *resource = (void *)made++;
  return 0;
}

static int destroy(void *user, void *resource) {
  (void)user, (void)resource;
  destroyed++;
  return 0;
}

static offload_pool_t make_pool(void) {
  offload_pool_t pool;
  OK(pool_create(&SIZED(offload_pool_config_t, .create = create, .destroy = destroy), &pool));
  return pool;
}

static void use_pool(offload_pool_t pool) {
  void *resource;
  OK(pool_acquire(pool, &resource));
  OK(pool_release(pool, resource));
}

static const plugin_t *open_plugin(const char *path, void **library) {
  *library = dlopen(path, RTLD_NOW);
  CHECK(*library);
  return dlsym(*library, "plugin");
}

/* In `order`, 0 and 1 are the plugins and 2 is the runtime. */
static void tear_down_in(const char *order) {
  const rig_t rig = open_device(0);
  offload_pool_t pool = make_pool();
  void *libraries[2];
  const plugin_t *plugins[] = {open_plugin(PLUGINS "/libplugin_shared_1.so", &libraries[0]),
                               open_plugin(PLUGINS "/libplugin_shared_2.so", &libraries[1])};
  OK(plugins[0]->start(pool));
  OK(plugins[1]->start(pool));
  for (const char *next = order; *next; next++) {
    for (int i = 0; i < 2; i++)
      OK(strchr(next, '0' + i) ? plugins[i]->work() : OFFLOAD_OK);
    if (*next == '2') {
      OK(pool_destroy(pool));
      OK(offload_runtime_stop());
    } else {
      const int i = *next - '0';
      EQUAL(plugins[i]->give_back(), strchr(next, '2') ? OFFLOAD_OK : OFFLOAD_ERROR_INVALID_HANDLE);
      OK(plugins[i]->stop());
      EQUAL(dlclose(libraries[i]), 0);
    }
  }
  FAILS(INVALID_HANDLE, offload_device_synchronize(rig.device));
  EQUAL(destroyed, made);
}

TEST(a_runtime_and_two_plugins_go_in_any_order) {
  const char *orders[] = {"012", "021", "102", "120", "201", "210"};
  for (size_t i = 0; i < LENGTH(orders); i++)
    tear_down_in(orders[i]);
}

static int fills_heard_by_first_of(const char *first, const char *second) {
  void *library;
  const plugin_t *plugins[] = {open_plugin(first, &library), open_plugin(second, &library)};
  for (int i = 0; i < 2; i++)
    OK(plugins[i]->start(NULL));
  for (int i = 0; i < 2; i++)
    OK(plugins[i]->work());
  OK(plugins[0]->stop());
  OK(plugins[1]->work());
  OK(plugins[1]->stop());
  return *plugins[0]->fills_heard;
}

TEST(plugins_on_the_shared_library_share_profilers) {
  EQUAL(fills_heard_by_first_of(PLUGINS "/libplugin_shared_1.so", PLUGINS "/libplugin_shared_2.so"),
        2);
}

TEST(plugins_that_embed_the_static_library_share_nothing) {
  EQUAL(fills_heard_by_first_of(PLUGINS "/libplugin_static_1.so", PLUGINS "/libplugin_static_2.so"),
        1);
}

static rig_t rig;
static offload_kernel_t saxpy;
static bool works_in_destructor;

static void set_up(void) {
  rig = open_device(0);
  saxpy = find_kernel(load_kernels(&rig), "saxpy");
}

static void use_everything(void) {
  offload_pool_t pool = make_pool();
  use_pool(pool);
  OK(pool_destroy(pool));
  FAILS(INVALID_HANDLE, pool_destroy(pool));
  SAYS("destroyed");
  OK(try_saxpy(&rig, saxpy, 2));
  OK(profiler_flush(0));
}

__attribute__((destructor)) static void last_words(void) {
  if (works_in_destructor) {
    use_everything();
    OK(offload_runtime_stop());
    _exit(7);
  }
}

static void use_at_thread_exit(void *unused) {
  (void)unused;
  use_everything();
}

static void leave_work_for_thread_exit(int number) {
  (void)number;
  use_everything();
  pthread_key_t key;
  CHECK(pthread_key_create(&key, use_at_thread_exit) == 0 && pthread_setspecific(key, &rig) == 0);
}

static void leave_work_for_exit(void) {
  atexit(use_everything);
  works_in_destructor = true;
  set_up();
  use_everything();
  on_threads(1, leave_work_for_thread_exit);
}

TEST(it_works_in_atexit_handlers_and_destructors) { EQUAL(in_child(leave_work_for_exit), 7); }

static atomic_int rounds;

static void *work_for_ever(void *unused) {
  for (;; rounds++)
    OK(try_saxpy(&rig, saxpy, 2));
  return unused;
}

static void ignore(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
}

static int make_ignoring(offload_profiler_config_t *config) {
  config->on_record = ignore;
  return 0;
}

static void start_workers(void) {
  OK(profiler_set_default(make_ignoring));
  set_up();
  for (int i = 0; i < 4; i++)
    pthread_detach(spawn(work_for_ever, NULL));
  AWAIT(rounds > 20);
}

TEST(it_may_exit_while_other_threads_work) {
  for (int i = 0; i < (is_instrumented() ? 2 : 30); i++)
    EQUAL(in_child(start_workers), 0);
}

static void start_afresh_in_child(void) {
  FAILS(FORKED, try_saxpy(&rig, saxpy, 2));
  FAILS(FORKED, offload_device_synchronize(rig.device));
  FAILS(NOT_STARTED, offload_runtime_stop());
  set_up();
  use_everything();
  OK(offload_runtime_stop());
  skip_leak_check();
}

TEST(it_may_fork_while_streams_are_busy) {
  start_workers();
  static gate_t gate;
  hold(take_stream(&rig), &gate);
  for (int i = 0; i < (is_instrumented() ? 2 : 50); i++)
    EQUAL(in_child(start_afresh_in_child), 0);
  gate.is_open = true;
  OK(offload_device_synchronize(rig.device));
}

/* A stream's worker ends a little after its work, and holds memory until then. */
static size_t heap_in_use(void) {
  AWAIT(is_instrumented() || process_status("Threads") == 1);
  return mallinfo2().uordblks;
}

static void check_heap_is_flat(int count, void (*round)(void)) {
  size_t settled = 0;
  /* Or a new arena, for a thread that overlaps with another, would count as growth. */
  mallopt(M_ARENA_MAX, 1);
  count = is_instrumented() ? 200 : count;
  for (int i = 0; i < count; i++) {
    round();
    settled = i == 100 ? heap_in_use() : settled;
  }
  CHECK(is_instrumented() || heap_in_use() <= settled + 8192);
}

static void live_one_pool(void) {
  offload_pool_t pool = make_pool();
  use_pool(pool);
  OK(pool_destroy(pool));
}

TEST(memory_is_flat_over_100000_pools) { check_heap_is_flat(100000, live_one_pool); }

static void live_one_stream(void) {
  OK(try_saxpy(&rig, saxpy, 2));
  OK(pool_trim(rig.streams, 0));
}

TEST(memory_is_flat_over_5000_streams) {
  set_up();
  check_heap_is_flat(5000, live_one_stream);
  OK(offload_runtime_stop());
}

static void use_everything_numbered(int number) {
  (void)number;
  use_everything();
}

static void live_one_thread(void) { on_threads(1, use_everything_numbered); }

TEST(memory_is_flat_over_10000_threads) {
  OK(profiler_set_default(make_ignoring));
  set_up();
  check_heap_is_flat(10000, live_one_thread);
  OK(offload_runtime_stop());
}

/* Pools over the caller's own resources. */

#include "device.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST = 1 << 15, THREADS = 8 };

/* Resources are the numbers from 0, so the first is null. */
static struct {
  atomic_size_t made, limit;
  atomic_int destroyed[MOST], holders[MOST];
  atomic_bool is_slow, is_creating, repeats;
  int destroy_code;
} maker = {.limit = MOST};

static offload_pool_t pool;

static int create(void *user, void **resource) {
  CHECK(user == &maker);
  maker.is_creating = true;
  AWAIT(!maker.is_slow);
  maker.is_creating = false;
  if (maker.made >= maker.limit)
    return 42;
  *resource = (void *)(maker.repeats ? 0 : maker.made++);
  return 0;
}

static int destroy(void *user, void *resource) {
  CHECK(user == &maker);
  maker.destroyed[(uintptr_t)resource]++;
  return maker.destroy_code;
}

static offload_status_t make_pool(size_t initial_size, size_t max_size) {
  return pool_create(&SIZED(offload_pool_config_t, .user = &maker, .create = create,
                            .destroy = destroy, .initial_size = initial_size, .max_size = max_size),
                     &pool);
}

static void *take(void) {
  void *resource;
  OK(pool_acquire(pool, &resource));
  return resource;
}

static void check_each_destroyed_once(void) {
  for (size_t i = 0; i < MOST; i++)
    EQUAL(maker.destroyed[i], i < maker.made);
}

TEST(it_starts_empty_and_doubles) {
  OK(make_pool(0, 0));
  EQUAL(maker.made, 0);
  const size_t sizes[] = {1, 2, 4, 4, 8, 8, 8, 8, 16};
  for (size_t i = 0; i < LENGTH(sizes); i++) {
    take();
    EQUAL(maker.made, sizes[i]);
  }
  const offload_pool_stats_t stats = stats_of(pool);
  CHECK(stats.size == 16 && stats.in_use == 9 && stats.acquires == 9 && stats.created == 16);
}

TEST(null_is_a_resource) {
  OK(make_pool(1, 1));
  FAILS(NOT_HELD, pool_release(pool, NULL));
  CHECK(take() == NULL);
  OK(pool_release(pool, NULL));
  OK(pool_destroy(pool));
  check_each_destroyed_once();
}

TEST(a_value_that_it_holds_is_refused) {
  OK(make_pool(1, 0));
  take();
  maker.repeats = true;
  void *resource = &resource;
  FAILS(DUPLICATE, pool_acquire(pool, &resource));
  CHECK(resource == &resource);
  OK(pool_destroy(pool));
  check_each_destroyed_once();
}

TEST(growth_keeps_what_it_made_and_may_be_tried_again) {
  maker.limit = 6;
  OK(make_pool(4, 0));
  for (int i = 0; i < 6; i++)
    take();
  void *resource;
  FAILS(CALLBACK, pool_acquire(pool, &resource));
  SAYS("42");
  EQUAL(stats_of(pool).create_failures, 2);
  maker.limit = MOST;
  EQUAL(take(), 6);
}

TEST(creation_fails_only_if_nothing_can_be_made) {
  maker.limit = 0;
  FAILS(CALLBACK, make_pool(4, 0));
  FAILS(INVALID_ARGUMENT, make_pool(4, 2));
  maker.limit = 1;
  OK(make_pool(4, 0));
  EQUAL(stats_of(pool).size, 1);
}

static void *acquire_in_background(void *expected) {
  void *resource;
  EQUAL(pool_acquire_wait(pool, OFFLOAD_WAIT_FOREVER, &resource), expected);
  return NULL;
}

TEST(a_slow_create_holds_up_nobody_who_finds_a_free_resource) {
  OK(make_pool(1, 0));
  void *first = take();
  maker.is_slow = true;
  const pthread_t grower = spawn(acquire_in_background, OFFLOAD_OK);
  AWAIT(maker.is_creating);
  OK(pool_release(pool, first));
  CHECK(take() == first && maker.is_creating);
  maker.is_slow = false;
  join(grower);
}

TEST(at_its_bound_it_refuses_times_out_or_waits) {
  OK(make_pool(2, 3));
  void *held[] = {take(), take(), take()}, *resource;
  EQUAL(maker.made, 3);
  FAILS(EXHAUSTED, pool_acquire(pool, &resource));
  FAILS(TIMEOUT, pool_acquire_wait(pool, 0, &resource));
  FAILS(TIMEOUT, pool_acquire_wait(pool, 1000000, &resource));
  const pthread_t waiter = spawn(acquire_in_background, OFFLOAD_OK);
  usleep(10000);
  OK(pool_release(pool, held[1]));
  join(waiter);
  EQUAL(stats_of(pool).in_use, 3);
}

static void cycle(int number) {
  (void)number;
  for (int i = 0; i < 20000; i++) {
    void *resource = take();
    EQUAL(maker.holders[(uintptr_t)resource]++, 0);
    maker.holders[(uintptr_t)resource]--;
    OK(pool_release(pool, resource));
  }
}

TEST(it_is_never_exhausted_with_a_resource_for_each_thread) {
  OK(make_pool(0, THREADS));
  on_threads(THREADS, cycle);
  EQUAL(stats_of(pool).acquires, THREADS * 20000);
}

TEST(trim_destroys_only_free_resources) {
  OK(make_pool(8, 0));
  void *held = take();
  OK(pool_trim(pool, 2));
  const offload_pool_stats_t stats = stats_of(pool);
  CHECK(stats.size == 3 && stats.destroyed == 5 && maker.destroyed[(uintptr_t)held] == 0);
  OK(pool_release(pool, held));
  OK(pool_trim(pool, 0));
  EQUAL(take(), 8);
  OK(pool_destroy(pool));
  check_each_destroyed_once();
}

static void *release_in_background(void *resource) {
  OK(pool_release(pool, resource));
  return NULL;
}

TEST(a_second_or_foreign_release_changes_nothing) {
  OK(make_pool(2, 2));
  void *resource = take();
  join(spawn(release_in_background, resource));
  FAILS(NOT_HELD, pool_release(pool, resource));
  SAYS("released already");
  FAILS(NOT_HELD, pool_release(pool, &resource));
  SAYS("not from this pool");
  CHECK(take() != take());
  FAILS(EXHAUSTED, pool_acquire(pool, &resource));
}

static atomic_int successes;

static void release_all(int number) {
  (void)number;
  for (uintptr_t resource = 0; resource < 10000; resource++)
    successes += pool_release(pool, (void *)resource) == OFFLOAD_OK;
}

TEST(of_racing_releases_one_succeeds) {
  OK(make_pool(10000, 0));
  for (int i = 0; i < 10000; i++)
    take();
  on_threads(4, release_all);
  EQUAL(successes, 10000);
}

TEST(destroy_takes_all_with_it_and_wakes_waiters) {
  OK(make_pool(2, 2));
  void *held[] = {take(), take()}, *resource;
  const pthread_t waiter = spawn(acquire_in_background, (void *)OFFLOAD_ERROR_INVALID_HANDLE);
  usleep(10000);
  maker.destroy_code = 7;
  FAILS(CALLBACK, pool_destroy(pool));
  join(waiter);
  check_each_destroyed_once();
  FAILS(INVALID_HANDLE, pool_release(pool, held[0]));
  FAILS(INVALID_HANDLE, pool_acquire(pool, &resource));
  FAILS(INVALID_HANDLE, pool_destroy(pool));
}

static void work_or_destroy(int number) {
  offload_status_t status = OFFLOAD_OK;
  for (int round = 0; status == OFFLOAD_OK; round++) {
    void *resource;
    if (number < 2 && round == 20)
      successes += pool_destroy(pool) == OFFLOAD_OK;
    else if (number == 2)
      status = pool_trim(pool, 0);
    else
      status = pool_acquire(pool, &resource) ?: pool_release(pool, resource);
    if (round % 4 == 0)
      sched_yield();
  }
  FAILS(INVALID_HANDLE, status);
}

TEST(destroy_may_race_with_anything) {
  for (int round = 1; round <= 100; round++) {
    OK(make_pool(1, 0));
    on_threads(5, work_or_destroy);
    EQUAL(successes, round);
    check_each_destroyed_once();
    memset((void *)maker.destroyed, 0, sizeof maker.destroyed);
    maker.made = 0;
  }
}

TEST(a_free_resource_takes_no_system_call_or_allocation) {
  OK(make_pool(100, 0));
  OK(pool_release(pool, take()));
  const size_t heap = mallinfo2().uordblks;
  struct sock_filter only_exit[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const struct sock_fprog filter = {LENGTH(only_exit), only_exit};
  CHECK(is_instrumented() || (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0));
  for (int round = 0; round < 100; round++) {
    void *held[100];
    for (size_t i = 0; i < LENGTH(held); i++)
      held[i] = take();
    for (size_t i = 0; i < LENGTH(held); i++)
      OK(pool_release(pool, held[i]));
  }
  EQUAL(mallinfo2().uordblks, heap);
  _exit(0);
}

TEST(several_are_taken_at_once_or_none) {
  void *taken[20], *untouched[3] = {&maker, &maker, &maker};
  OK(make_pool(0, 22));
  OK(pool_acquire_many(pool, 0, NULL));
  FAILS(INVALID_ARGUMENT, pool_acquire_many(pool, 1, NULL));
  FAILS(EXHAUSTED, pool_acquire_many(pool, SIZE_MAX, taken));
  EQUAL(maker.made, 0);
  maker.limit = 2;
  FAILS(CALLBACK, pool_acquire_many(pool, 3, untouched));
  EQUAL(stats_of(pool).in_use, 0);
  maker.limit = MOST;
  OK(pool_acquire_many(pool, LENGTH(taken), taken));
  FAILS(EXHAUSTED, pool_acquire_many(pool, 3, untouched));
  EQUAL(stats_of(pool).in_use, LENGTH(taken));
  CHECK(untouched[0] == &maker && untouched[1] == &maker && untouched[2] == &maker);
  for (size_t i = 0; i < LENGTH(taken); i++)
    OK(pool_release(pool, taken[i]));
  OK(pool_destroy(pool));
  FAILS(INVALID_HANDLE, pool_acquire_many(pool, 1, taken));
}

static const char *describe(void *user, int code) {
  CHECK(user == &maker);
  return code == 42 ? "the well is dry" : code == 7 ? "still in use" : NULL;
}

TEST(the_owners_words_for_a_failure_reach_the_caller) {
  offload_pool_config_t config = SIZED(offload_pool_config_t, .user = &maker, .create = create,
                                       .destroy = destroy, .initial_size = 2, .describe = describe);
  void *resources[3];
  maker.limit = 0;
  FAILS(CALLBACK, pool_create(&config, &pool));
  SAYS("create returned 42: the well is dry");
  maker.limit = 2;
  OK(pool_create(&config, &pool));
  FAILS(CALLBACK, pool_acquire_many(pool, 3, resources));
  SAYS("the well is dry");
  maker.destroy_code = 7;
  FAILS(CALLBACK, pool_trim(pool, 1));
  SAYS(": still in use");
  maker.destroy_code = 8;
  FAILS(CALLBACK, pool_destroy(pool));
  CHECK(strstr(offload_last_error(), "returned 8") && !strchr(offload_last_error(), ':'));
}

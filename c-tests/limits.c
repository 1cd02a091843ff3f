/* A process that runs out of descriptors, threads or address space gets errors, and recovers. */

#include "kernels.h"
#include "settings.h"
#include "tour.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Sets the soft limit, and gives the old one. */
static rlim_t limit(int resource, rlim_t most) {
  struct rlimit limits;
  CHECK(getrlimit(resource, &limits) == 0);
  const rlim_t old = limits.rlim_cur;
  limits.rlim_cur = most;
  CHECK(setrlimit(resource, &limits) == 0);
  return old;
}

static rlim_t leave_address_space(size_t mib) {
  return limit(RLIMIT_AS, (process_status("VmSize") << 10) + (mib << 20));
}

static void load_with_few_descriptors(void) {
  const rig_t rig = open_device(0);
  limit(RLIMIT_NOFILE, 64);
  int taken[64], count = 0;
  while ((taken[count] = open("/dev/null", O_RDONLY)) >= 0)
    count++;
  /* One more is free each time, so that each place which needs one is the first to lack it. */
  offload_module_t module;
  FAILS(EXHAUSTED, offload_module_load(rig.device, kernels, kernels_size, &module));
  for (offload_status_t status = OFFLOAD_ERROR_EXHAUSTED; status != OFFLOAD_OK;) {
    FAILS(EXHAUSTED, status);
    CHECK(count > 0);
    EQUAL(close(taken[--count]), 0);
    status = offload_module_load(rig.device, kernels, kernels_size, &module);
  }
  OK(try_saxpy(&rig, find_kernel(module, "saxpy"), 2));
  OK(offload_runtime_stop());
}

TEST(running_out_of_descriptors_is_not_the_images_fault) {
  traced_and_not(load_with_few_descriptors);
}

static int create(void *made, void **resource) {
  *resource = (void *)++*(uintptr_t *)made;
  return 0;
}

TEST(a_pool_that_outgrows_the_address_space_gives_an_error) {
  uintptr_t made = 0;
  offload_pool_t pool;
  void *resource;
  OK(pool_create(&SIZED(offload_pool_config_t, .user = &made, .create = create), &pool));
  const rlim_t old = leave_address_space(32);
  offload_status_t status;
  while ((status = pool_acquire(pool, &resource)) == OFFLOAD_OK) {
  }
  limit(RLIMIT_AS, old);
  FAILS(OUT_OF_MEMORY, status);
  OK(pool_acquire(pool, &resource));
  OK(pool_destroy(pool));
}

TEST(an_initial_size_beyond_the_address_space_does_not_abort) {
  const size_t sizes[] = {1 << 24, (size_t)1 << 40, SIZE_MAX};
  leave_address_space(32);
  for (size_t i = 0; i < LENGTH(sizes); i++) {
    uintptr_t made = 0;
    offload_pool_t pool;
    const offload_status_t status = pool_create(
        &SIZED(offload_pool_config_t, .user = &made, .create = create, .initial_size = sizes[i]),
        &pool);
    /* A pool keeps whatever it could make. */
    CHECK(status == OFFLOAD_ERROR_OUT_OF_MEMORY || status == OFFLOAD_ERROR_INVALID_ARGUMENT ||
          (status == OFFLOAD_OK && pool_destroy(pool) == OFFLOAD_OK));
  }
}

static int count_call(void *calls) { return ++*(int *)calls, 0; }

static void queue_with_no_room_for_a_thread(void) {
  pthread_attr_t huge_stack;
  int calls = 0;
  const rig_t rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  CHECK(!pthread_attr_init(&huge_stack) && !pthread_attr_setstacksize(&huge_stack, 64 << 20) &&
        !pthread_setattr_default_np(&huge_stack));
  const rlim_t old = leave_address_space(1);
  const offload_status_t status = offload_stream_call(stream, count_call, &calls);
  OK(offload_stream_synchronize(stream));
  limit(RLIMIT_AS, old);
  CHECK(status == OFFLOAD_OK || status == OFFLOAD_ERROR_OUT_OF_MEMORY ||
        status == OFFLOAD_ERROR_EXHAUSTED);
  EQUAL(calls, status == OFFLOAD_OK);
  take_tour();
}

TEST(work_that_gets_no_thread_is_refused_or_run_by_the_waiter) {
  traced_and_not(queue_with_no_room_for_a_thread);
}

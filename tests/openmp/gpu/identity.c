/* What a program learns of each GPU, and pinned memory that outlives the default device. */

// ON: ours 22 cuda hip
// RUN: build
// RUN: run ./identity
// RUN: expect 0 '^offload: '
// RUN: [[ $device == cuda ]] && uid=GPU-01112131-4151-6171-8191-a1b1c1d1e1f1 || uid=GPU-5eed10000000c0de
// RUN: expect 1 "^device 1 is $uid$"
// RUN: run SIM_FIRST_GPU=1 ./identity
// RUN: expect 1 "^device 0 is $uid$"

#include "../check.h"

#include <omp.h>

const char *omp_get_uid_from_device(int device);
int omp_get_device_from_uid(const char *uid);

static void interop_has_the_ordinal_and_a_stream(int device) {
  omp_interop_t object = omp_interop_none;
  int code;
#pragma omp interop init(target, targetsync : object) device(device)
  CHECK(omp_get_interop_int(object, omp_ipr_device, &code) == device && code == omp_irc_success);
  CHECK((long)omp_get_interop_ptr(object, omp_ipr_device, &code) == device &&
        code == omp_irc_success);
  CHECK(omp_get_interop_ptr(object, omp_ipr_targetsync, &code) && code == omp_irc_success);
#pragma omp interop destroy(object)
}

/* A block that stays pinned cannot be pinned again, which the runtime would say. */
static void memory_is_unpinned_under_another_default_device(int first, int second) {
  omp_alloctrait_t pinned = {omp_atk_pinned, omp_atv_true};
  const omp_allocator_handle_t allocator = omp_init_allocator((omp_memspace_handle_t)0, 1, &pinned);
  for (int round = 0; round < 2; round++) {
    omp_set_default_device(first);
    void *block = omp_alloc(1 << 16, allocator);
    CHECK(block);
    omp_set_default_device(second);
    omp_free(block, allocator);
  }
  omp_destroy_allocator(allocator);
}

int main(void) {
  const int count = omp_get_num_devices();
#pragma omp target
  ;
  for (int device = 0; device < count; device++) {
    const char *uid = omp_get_uid_from_device(device);
    printf("device %d is %s\n", device, uid);
    CHECK(omp_get_device_from_uid(uid) == device);
    interop_has_the_ordinal_and_a_stream(device);
  }
  for (int other = 0; other <= count; other++) {
    memory_is_unpinned_under_another_default_device(0, other);
    memory_is_unpinned_under_another_default_device(other, 0);
  }
  return 0;
}

/* A sandbox may refuse membarrier, on which the pins of handles rely. */

#include "device.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void refuse_membarrier(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog filter = {LENGTH(rules), rules};
  EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  EQUAL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

static rig_t rig;
static _Atomic bool has_called, may_end;

static void *call_and_stay(void *stream) {
  OK(offload_stream_synchronize(stream));
  has_called = true;
  AWAIT(may_end);
  return NULL;
}

static pthread_t share_a_stream(offload_stream_t *stream) {
  rig = open_device(0);
  *stream = take_stream(&rig);
  const pthread_t other = spawn(call_and_stay, *stream);
  AWAIT(has_called);
  return other;
}

static int create(void *made, void **resource) {
  *resource = (char *)made + 1;
  return 0;
}

static offload_pool_t make_pool(void) {
  static char made[2];
  offload_pool_t pool;
  OK(pool_create(&SIZED(offload_pool_config_t, .user = made, .create = create), &pool));
  return pool;
}

TEST(a_refusal_from_the_start_changes_nothing) {
  refuse_membarrier();
  offload_stream_t stream;
  const pthread_t other = share_a_stream(&stream);
  OK(pool_destroy(make_pool()));
  OK(offload_runtime_stop());
  FAILS(INVALID_HANDLE, offload_stream_synchronize(stream));
  may_end = true;
  join(other);
}

TEST(after_a_later_refusal_nothing_is_destroyed_under_another_thread) {
  offload_stream_t stream;
  const pthread_t other = share_a_stream(&stream);
  offload_module_t module = load_kernels(&rig);
  offload_kernel_t saxpy = find_kernel(module, "saxpy");
  offload_pool_t pool = make_pool();
  refuse_membarrier();
  FAILS(UNSUPPORTED, pool_destroy(pool));
  SAYS("membarrier");
  void *resource;
  OK(pool_acquire(pool, &resource));
  OK(offload_module_unload(module));
  OK(try_saxpy(&rig, saxpy, 2));
  may_end = true;
  join(other);
  OK(offload_runtime_stop());
}

/* A thread that has been cancelled goes through constructs and routines that print, and ends only
 * at a cancellation point of its own. */

// ON: ours all
// RUN: build
// RUN: run LIBOMPTARGET_INFO=16 ./cancelled
// RUN: expect 1 '^offload: device 0: launching '
// RUN: expect 1 '^offload: omp_target_alloc'

#include "../check.h"

#include <omp.h>
#include <pthread.h>

static int result;

static void *work(void *unused) {
  int value = 1;
  CHECK(pthread_cancel(pthread_self()) == 0);
#pragma omp target map(value)
  value++;
  if (!omp_target_alloc(8, omp_get_num_devices() + 1))
    result = value;
  pthread_testcancel();
  return unused;
}

int main(void) {
  pthread_t thread;
  void *end;
  /* libomp's own start has cancellation points. */
  CHECK(omp_get_default_device() == 0);
  CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, &end) == 0);
  CHECK(end == PTHREAD_CANCELED && result == 2);
  return 0;
}

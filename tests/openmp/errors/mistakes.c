/* Makes the mistake that its argument names. */

// ON: ours all
// RUN: build
// RUN: for mistake in overlap absent device replay version; do
// RUN:   run_to_failure ./mistakes $mistake
// RUN:   filecheck ${mistake^^}
// RUN: done

#include "../check.h"

#include <stdint.h>
#include <string.h>

int __tgt_activate_record_replay(int64_t device, uint64_t size, void *at, _Bool records,
                                 _Bool saves, uint64_t *offset);
int __tgt_target_kernel(void *site, int64_t device, int32_t teams, int32_t threads, void *kernel,
                        void *arguments);

int main(int count, char **arguments) {
  static int samples[100];
  CHECK(count == 2);
#define IS(mistake) (strcmp(arguments[1], mistake) == 0)
  if (IS("overlap")) {
// OVERLAP: mistakes.c:[[@LINE+2]]: samples[40:20] {{.*}} samples[0:50] {{.*}}:[[@LINE+1]]{{$}}
#pragma omp target enter data map(to : samples[0 : 50])
#pragma omp target map(samples[40 : 20])
    samples[45] = 1;
  } else if (IS("absent")) {
// ABSENT: update at {{.*}}mistakes.c:[[@LINE+1]]: samples {{.*}} must be present
#pragma omp target update from(present : samples)
  } else if (IS("device")) {
// DEVICE: mistakes.c:[[@LINE+1]]: there is no device 40
#pragma omp target device(40)
    samples[0] = 1;
  } else if (IS("replay")) {
    // REPLAY: __tgt_activate_record_replay is for record and replay
    __tgt_activate_record_replay(0, 0, NULL, 0, 0, NULL);
  } else if (IS("version")) {
    // VERSION: kernel arguments of version 77
    __tgt_target_kernel(NULL, 0, 0, 0, samples, (uint64_t[13]){77});
  }
  puts("it went on");
  return 0;
}

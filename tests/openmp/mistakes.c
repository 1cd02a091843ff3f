/* Makes the mistake that its argument names. The tests find lines by their comments. */

#include "check.h"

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
#pragma omp target enter data map(to : samples[0 : 50]) /* first */
#pragma omp target map(samples[40 : 20])                /* second */
    samples[45] = 1;
  } else if (IS("absent")) {
#pragma omp target update from(present : samples) /* absent */
  } else if (IS("device")) {
#pragma omp target device(40) /* no such device */
    samples[0] = 1;
  } else if (IS("replay")) {
    __tgt_activate_record_replay(0, 0, NULL, 0, 0, NULL);
  } else if (IS("version")) {
    __tgt_target_kernel(NULL, 0, 0, 0, samples, (uint64_t[13]){77});
  }
  puts("it went on");
  return 0;
}

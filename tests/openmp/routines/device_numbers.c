/* The numbers of devices: within a region, with nothing to copy, and `omp_invalid_device`. */

// ON: ours all
// RUN: build
// RUN: run ./device_numbers
// RUN: expect 0 .

// ON: ours 22
// RUN: build
// RUN: for use in alloc free copy present region; do
// RUN:   run_to_failure ./device_numbers $use
// RUN:   expect 1 'the device is omp_invalid_device$'
// RUN: done
// RUN: run_to_failure OMP_TARGET_OFFLOAD=disabled ./device_numbers region

#include "../check.h"

#include <omp.h>

#include <string.h>

static volatile int invalid = -2;

static void use_the_invalid_device(const char *use) {
  if (strcmp(use, "alloc") == 0)
    omp_target_alloc(0, invalid);
  else if (strcmp(use, "free") == 0)
    omp_target_free(NULL, invalid);
  else if (strcmp(use, "copy") == 0)
    omp_target_memcpy(NULL, NULL, 0, 0, 0, 0, invalid);
  else if (strcmp(use, "present") == 0)
    omp_target_is_present(use, invalid);
  else {
#pragma omp target device(invalid)
    ;
  }
}

int main(int count, char **arguments) {
  if (count > 1) {
    use_the_invalid_device(arguments[1]);
    return 0;
  }
  const int host = omp_get_initial_device();
  CHECK(host == 4 && omp_get_device_num() == host);
  for (int device = 0; device < host; device++) {
    int seen[2] = {-1, -1};
#pragma omp target parallel for device(device) num_threads(2) map(from : seen)
    for (int i = 0; i < 2; i++)
      seen[i] = omp_get_device_num();
    CHECK(seen[0] == device && seen[1] == device);
  }
  void *nothing = omp_target_alloc(0, 0);
  CHECK(!omp_target_memcpy(nothing, &count, 0, 0, 0, 0, host));
  CHECK(!omp_target_memcpy(NULL, nothing, 0, 0, 0, host, 0));
  return 0;
}

/* Each of four devices has its own globals, and a block travels through them all. 12 kernels. */

// ON: ours all, plugin 15 16 19
// RUN: build
// RUN: run_kernels 12 ./devices

#include "../check.h"

#include <omp.h>

enum { DEVICES = 4 };

int owner = -1;
#pragma omp declare target(owner)

int main(void) {
  CHECK(omp_get_num_devices() == DEVICES);
#pragma omp parallel for num_threads(DEVICES)
  for (int device = 0; device < DEVICES; device++) {
#pragma omp target device(device)
    owner = device + 1;
  }

  int digits = 0, *from = &digits, from_device = omp_get_initial_device();
  for (int device = 0; device < DEVICES; device++) {
    int *block = omp_target_alloc(sizeof digits, device);
    CHECK(omp_target_memcpy(block, from, sizeof digits, 0, 0, device, from_device) == 0);
    if (from != &digits)
      omp_target_free(from, from_device);
#pragma omp target device(device) is_device_ptr(block)
    *block *= 10;
#pragma omp target device(device) is_device_ptr(block)
    *block += owner;
    from = block;
    from_device = device;
  }
  CHECK(!omp_target_memcpy(&digits, from, sizeof digits, 0, 0, omp_get_initial_device(),
                           from_device));
  omp_target_free(from, from_device);
  CHECK(digits == 1234 && owner == -1);
  return 0;
}

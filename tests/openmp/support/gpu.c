/* For the simulated CUDA driver: each way that libomptarget picks a
 * geometry, and each kind of copy. 7 kernels. */

#include "../check.h"

#include <omp.h>

enum { COUNT = 100000 };
static float x[COUNT], y[COUNT];

int scale[3] = {1, 2, 3};
#pragma omp declare target(scale)

/* These run as kernels of their own on each device. */
#pragma omp begin declare target device_type(nohost)
__attribute__((constructor)) static void construct(void) { *(volatile int *)scale = 7; }
__attribute__((destructor)) static void destruct(void) { *(volatile int *)scale = 0; }
#pragma omp end declare target

static void geometries(int length, double factor) {
#pragma omp target
  y[0] = (float)scale[1];

#pragma omp target teams distribute parallel for
  for (int i = 0; i < length; i++)
    y[i] += (float)factor * x[i];

#pragma omp target teams distribute parallel for num_teams(7) thread_limit(96)
  for (int i = 0; i < length; i++)
    y[i] += x[i];

#pragma omp target teams distribute parallel for
  for (int i = 0; i < 40; i++)
    y[i] = 1;

#pragma omp target teams ompx_dyn_cgroup_mem(512)
  y[omp_get_team_num()] = 2;

  float sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < length; i++)
    sum += x[i];
}

static void copy_between_devices(void) {
  const int host = omp_get_initial_device();
  void *first = omp_target_alloc(sizeof x, 0), *second = omp_target_alloc(sizeof x, 1);
  CHECK(omp_target_memcpy(first, x, sizeof x, 0, 0, 0, host) == 0);
  CHECK(omp_target_memcpy(second, first, sizeof x, 0, 0, 1, 0) == 0);
  CHECK(omp_target_memcpy(y, second, sizeof x, 0, 0, host, 1) == 0);
  CHECK(y[COUNT - 1] == x[COUNT - 1]);
  omp_target_free(first, 0);
  omp_target_free(second, 1);
}

int main(void) {
  for (int i = 0; i < COUNT; i++)
    x[i] = (float)i;
  scale[1] = 5;
#pragma omp target update to(scale)
#pragma omp target data map(to : x) map(tofrom : y)
  geometries(COUNT, 2.5);

#pragma omp target nowait device(1) map(x[0 : 20])
  x[10] = 0;
#pragma omp taskwait

  copy_between_devices();
  return 0;
}

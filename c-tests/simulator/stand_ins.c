/* What the simulator runs in place of the kernels of the demo, `offload check` and the tests. */

#include "simulator.h"

#include <string.h>

#define ARGUMENT(type, name, index)                                                                \
  type name;                                                                                       \
  memcpy((void *)&(name), launch->arguments[index], sizeof(name))

const size_t saxpy_parameters[] = {4, 4, 8, 8, 0};
void saxpy(const sim_launch_t *launch) {
  ARGUMENT(uint32_t, length, 0);
  ARGUMENT(float, a, 1);
  ARGUMENT(float *, x, 2);
  ARGUMENT(float *, y, 3);
  /* One element for each thread, so that too small a grid shows. */
  for (uint32_t i = 0; i < length && i < launch->grid[0] * launch->block[0]; i++)
    y[i] += a * x[i];
}

void count(const sim_launch_t *launch) { ++*(uint32_t *)launch->global(launch, "counter"); }

const size_t widen_parameters[] = {8, 1, 2, 4, 8, 0};
void widen(const sim_launch_t *launch) {
  ARGUMENT(uint64_t *, out, 0);
  for (int i = 0; i < 4; i++) {
    out[i] = 0;
    memcpy(&out[i], launch->arguments[i + 1], widen_parameters[i + 1]);
  }
}

const size_t geometry_parameters[] = {8, 0};
void geometry(const sim_launch_t *launch) {
  ARGUMENT(uint32_t *, out, 0);
  memcpy(out, launch->grid, sizeof launch->grid);
  memcpy(out + 3, launch->block, sizeof launch->block);
}

const size_t reverse_parameters[] = {8, 4, 0};
void reverse(const sim_launch_t *launch) {
  ARGUMENT(uint8_t *, data, 0);
  ARGUMENT(uint32_t, size, 1);
  for (uint32_t i = 0; i < size / 2 && size <= launch->shared_memory; i++) {
    const uint8_t first = data[i];
    data[i] = data[size - 1 - i];
    data[size - 1 - i] = first;
  }
}

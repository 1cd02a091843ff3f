/* A strided update moves the elements that it names and no others, or is refused. */

// ON: ours 22 23, ours 22 cuda
// RUN: build -g
// RUN: run ./strided

// ON: ours 22
// RUN: build
// RUN: run_to_failure ./strided step
// RUN: expect 1 'cannot tell where the strided section grid.* a step that is no literal'
// RUN: run_to_failure ./strided subscript
// RUN: expect 1 'leaves out a plain subscript'
// RUN: run_to_failure ./strided members
// RUN: expect 1 'does not say where the member lies'
// RUN: build -g0
// RUN: run_to_failure ./strided
// RUN: expect 1 'without -g or -gline-tables-only'

#include "../check.h"

#include <string.h>

enum { SIDE = 6 };

static int grid[SIDE][SIDE], cube[2][SIDE][SIDE];
static char bytes[SIDE];
static struct {
  int head, first[SIDE], second[SIDE];
} record;

/* Element `at` of a flat array is set if bit `at` of `expected` is. The array is cleared again. */
#define CHECK_SET(array, type, expected)                                                           \
  for (size_t at = 0; at < sizeof(array) / sizeof(type); at++) {                                   \
    CHECK((((type *)&(array))[at] != 0) == ((expected) >> at & 1));                                \
    ((type *)&(array))[at] = 0;                                                                    \
  }
#define ROW(row, bits) ((unsigned long)(bits) << (row) * SIDE)

static void move_sections(int one, int two) {
#pragma omp target update from(grid[0 : 2][1 : 2 : 2])
  CHECK_SET(grid, int, ROW(0, 0xa) | ROW(1, 0xa));
#pragma omp target update from(grid[1 : 2 : 2][0 : 2])
  CHECK_SET(grid, int, ROW(1, 0x3) | ROW(3, 0x3));
#pragma omp target update from(grid[2 : 2][0 : 1])
  CHECK_SET(grid, int, ROW(2, 0x1) | ROW(3, 0x1));
#pragma omp target update from(grid[one:two : 3][one:two : 2])
  CHECK_SET(grid, int, ROW(1, 0xa) | ROW(4, 0xa));
#pragma omp target update from(bytes[0 : one : 2])
  CHECK_SET(bytes, char, 0x1);
#pragma omp target update from(bytes[1 : two : 3])
  CHECK_SET(bytes, char, 0x12);
#pragma omp target update from(record.second[1 : 3 : 2])
  CHECK_SET(record, int, 0x2aUL << (1 + SIDE));
}

int main(int count, char **arguments) {
  const char *refused = count > 1 ? arguments[1] : "";
  memset(grid, 1, sizeof grid), memset(bytes, 1, sizeof bytes), memset(&record, 1, sizeof record);
#pragma omp target enter data map(to : grid, cube, bytes, record)
  memset(grid, 0, sizeof grid), memset(bytes, 0, sizeof bytes), memset(&record, 0, sizeof record);
  if (strcmp(refused, "step") == 0) {
#pragma omp target update from(grid[1 : 2 : count][0 : 2])
  } else if (strcmp(refused, "subscript") == 0) {
#pragma omp target update from(cube[1][0 : 2][0 : 2])
  } else if (strcmp(refused, "members") == 0) {
#pragma omp target update from(record.first[0 : 2 : 2], record.second[0 : 2 : 2])
  } else {
    move_sections(count, count + 1);
  }
  return 0;
}

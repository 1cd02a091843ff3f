/* Patterns that look like mistakes, and are right. None may give a finding. */

// ON: ours 22
// RUN: for level in -O0 -O3; do
// RUN:   build $level
// RUN:   run_sanitized OMP_NUM_THREADS=4 ./innocent
// RUN: done

#include "../check.h"

#include <omp.h>

#include <string.h>

enum { COUNT = 3000 };

static int input[COUNT], scratch[COUNT];

static void fill(int *cells, int value) {
  for (int i = 0; i < COUNT; i++)
    cells[i] = value;
}

/* The host uses its own copy of the scratch array for other things meanwhile. */
static void scratch_that_never_leaves(void) {
  int sum = 0;
#pragma omp target data map(to : scratch)
  for (int round = 0; round < 3; round++) {
    fill(scratch, 9 + round);
#pragma omp target teams distribute parallel for
    for (int i = 0; i < COUNT; i++)
      scratch[i] = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < COUNT; i++)
      sum += scratch[i] + 1;
  }
  CHECK(sum == 3 * COUNT && scratch[0] == 11);
}

static void halo_with_an_old_interior(void) {
  fill(input, 1);
#pragma omp target data map(tofrom : input)
  for (int round = 0; round < 3; round++) {
#pragma omp target
    for (int i = 1; i < COUNT - 1; i++)
      input[i] += input[0] + input[COUNT - 1];
    input[0] = input[COUNT - 1] = round + 2;
#pragma omp target update to(input[0 : 1])
#pragma omp target update to(input[COUNT - 1 : 1])
  }
  CHECK(input[1] == 13);
}

static void padding_and_wide_loads(void) {
  struct {
    char tag;
    double value;
    short rank;
  } made[8], copies[8];
#pragma omp target data map(alloc : made) map(from : copies)
  {
#pragma omp target
    for (int i = 0; i < 8; i++)
      made[i].tag = 'a', made[i].value = i, made[i].rank = 1;
#pragma omp target
    for (int i = 0; i < 8; i++)
      copies[i] = made[i];
  }
  CHECK(copies[7].value == 7);
}

static void bit_fields(void) {
  struct {
    unsigned low : 3, middle : 9, flag : 1;
  } words[8];
  volatile int middle = 300;
#pragma omp target map(from : words)
  for (int i = 0; i < 8; i++)
    words[i].low = i, words[i].middle = middle, words[i].flag = 1;
  CHECK(words[3].low == 3 && words[3].middle == 300);
}

static void string_functions_that_read_ahead(void) {
  char text[7] = "abc", buffer[100];
  size_t length = 0;
#pragma omp target map(to : text) map(alloc : buffer) map(from : length)
  {
    memcpy(buffer, text, strlen(text) + 1);
    length = strlen(buffer);
  }
  CHECK(length == 3);
}

static void pointer_that_is_only_carried(void) {
  struct {
    int *on_host;
    int steps, size;
  } state = {input, 0, 5};
  int *unmapped = scratch, size = 0;
#pragma omp target data map(to : state)
  {
    state.steps++;
#pragma omp target map(from : size)
    size = state.size + (state.on_host == unmapped);
  }
  CHECK(size == 5);
}

/* The host writes the same values again, which the processor cannot tell from a read. */
static void input_that_is_overwritten(void) {
  for (int round = 0; round < 3; round++) {
    int sum = 0;
    fill(input, 2);
#pragma omp target map(to : input) map(tofrom : sum)
    for (int i = 0; i < COUNT; i++)
      sum += input[i] *= 2;
    CHECK(sum == 4 * COUNT && input[COUNT - 1] != 0);
  }
}

static void input_that_is_freed(void) {
  int *cells = calloc(COUNT, sizeof *cells), last = 0;
#pragma omp target map(to : cells[0 : COUNT]) map(from : last)
  {
    fill(cells, 3);
    last = cells[COUNT - 1];
  }
  free(cells);
  CHECK(last == 3);
}

/* Whatever unwritten bytes are filled with, a kernel may write any one of them. */
static void every_value_of_a_byte(void) {
  unsigned char bytes[4 * 256];
  int sum = 0;
#pragma omp target data map(alloc : bytes)
  {
#pragma omp target
    for (int i = 0; i < 4 * 256; i++)
      bytes[i] = i / 4;
#pragma omp target map(tofrom : sum)
    for (int i = 0; i < 4 * 256; i++)
      sum += ((volatile unsigned char *)bytes)[i];
  }
  CHECK(sum == 2 * 255 * 256);
}

static void copied_but_never_read(void) {
#pragma omp target map(from : scratch)
  scratch[0] = 1;
  CHECK(scratch[0] == 1);
}

int twice(int value) { return 2 * value; }
#pragma omp declare target to(twice) indirect

static void indirect_function(void) {
  int (*volatile call)(int) = twice, value = 1;
#pragma omp target map(to : call) map(tofrom : value)
  value = call(call(value));
  CHECK(value == 4);
}

int main(void) {
  scratch_that_never_leaves();
  halo_with_an_old_interior();
  padding_and_wide_loads();
  bit_fields();
  string_functions_that_read_ahead();
  pointer_that_is_only_carried();
  input_that_is_overwritten();
  input_that_is_freed();
  every_value_of_a_byte();
  copied_but_never_read();
  indirect_function();
  return 0;
}

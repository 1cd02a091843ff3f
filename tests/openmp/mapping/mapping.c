/* The mapping model, one rule to a function. A device's memory is apart from the host's, so each
 * copy that is missed or made in vain shows. */

// ON: ours all host cuda hip
// RUN: build
// RUN: run ./mapping
// RUN: expect 0 .

// ON: ours 22
// RUN: build
// RUN: run LIBOMPTARGET_INFO=4 ./mapping
// RUN: expect 2 '^  numbers\[40:20\] \(80 bytes .*mapping.c:[0-9]+: .* references 1, held 0$'

#include "../check.h"

#include <omp.h>

#include <stdint.h>

#define IS_PRESENT(pointer) omp_target_is_present(pointer, omp_get_default_device())

static int on_device(const int *data) {
  int value;
#pragma omp target map(present, alloc : data[0 : 1]) map(from : value)
  value = data[0];
  return value;
}

static void only_the_first_and_last_reference_copy(void) {
  int x = 1;
#pragma omp target enter data map(to : x)
  x = 2;
#pragma omp target enter data map(to : x)
#pragma omp target map(x)
  x += 10;
#pragma omp target exit data map(from : x)
  CHECK(x == 2 && on_device(&x) == 11);
#pragma omp target exit data map(from : x)
  CHECK(x == 11 && !IS_PRESENT(&x));
}

static void always_copies_and_delete_ends_all_references(void) {
  int x = 1;
#pragma omp target enter data map(alloc : x)
#pragma omp target enter data map(alloc : x)
#pragma omp target map(always, tofrom : x)
  x++;
  CHECK(x == 2);
#pragma omp target exit data map(delete : x)
  CHECK(!IS_PRESENT(&x));
}

static void a_hold_outlasts_delete(void) {
  int x = 1;
#pragma omp target data map(ompx_hold, tofrom : x)
  {
#pragma omp target exit data map(delete : x)
#pragma omp target map(x)
    x++;
    CHECK(x == 1 && IS_PRESENT(&x));
  }
  CHECK(x == 2 && !IS_PRESENT(&x));
}

static void a_section_keeps_its_indices(void) {
  int numbers[100] = {[50] = 5}, *pointer = numbers;
#pragma omp target data map(numbers[40 : 20])
  {
#pragma omp target
    pointer[41] = pointer[50] + 1;
    CHECK(numbers[41] == 0 && !IS_PRESENT(&numbers[39]) && !IS_PRESENT(&numbers[60]));
  }
  CHECK(numbers[41] == 6);
}

static void data_keeps_its_alignment(void) {
  struct {
    char before;
    int number;
    _Alignas(64) char wide[64];
  } mixed;
  _Alignas(1024) char page[1024];
  uintptr_t wide_at, page_at;
#pragma omp target map(alloc : mixed.number, mixed.wide, page) map(from : wide_at, page_at)
  wide_at = (uintptr_t)mixed.wide, page_at = (uintptr_t)page;
  CHECK(wide_at % 64 == 0 && page_at % 1024 == 0);
}

typedef struct {
  int count, *values, untouched;
} vector_t;

static void a_pointer_is_attached_and_stays_the_hosts(void) {
  int values[3] = {1, 2, 3};
  vector_t vector = {3, values, 0};
#pragma omp target data map(vector, vector.values[0 : 3])
  {
    vector.count = 2;
#pragma omp target update to(vector)
#pragma omp target
    vector.values[vector.count]++;
#pragma omp target update from(vector)
    CHECK(vector.values == values && values[2] == 3);
  }
  CHECK(vector.values == values && values[2] == 4);
}

#pragma omp declare mapper(whole : vector_t v) map(v.count, v.values, v.values[0 : v.count])

static void a_mapper_maps_each_element(void) {
  int first[2] = {1, 2}, second[3] = {3, 4, 5};
  vector_t rows[2] = {{2, first, 7}, {3, second, 7}};
#pragma omp target data map(mapper(whole), tofrom : rows[0 : 2])
  {
#pragma omp target map(alloc : rows[0 : 2])
    rows[0].values[1] = rows[1].values[2] * 10;
    CHECK(first[1] == 2 && IS_PRESENT(&second[2]));
  }
  CHECK(first[1] == 50 && rows[0].values == first && rows[1].untouched == 7);
  CHECK(!IS_PRESENT(first) && !IS_PRESENT(second) && !IS_PRESENT(rows));
}

static void private_data_is_apart_from_mapped(void) {
  int numbers[40] = {1, 2}, scratch[40] = {9}, sum;
#pragma omp target data map(numbers)
  {
    numbers[1] = 20;
#pragma omp target firstprivate(numbers) private(scratch) map(from : sum)
    scratch[0] = 100, sum = ++numbers[0] + numbers[1] + scratch[0];
  }
  CHECK(sum == 122 && numbers[0] == 1 && scratch[0] == 9);
}

static void device_addresses_are_given_out(void) {
  int numbers[4] = {0}, *pointer = numbers, scalar = 0;
#pragma omp target data map(numbers, scalar)
  {
    const void *mapped = omp_get_mapped_ptr(numbers, omp_get_default_device());
#pragma omp target data use_device_ptr(pointer) use_device_addr(scalar)
    {
      int *address = &scalar;
      CHECK(pointer == mapped);
#pragma omp target is_device_ptr(pointer, address)
      pointer[3] = *address = 8;
    }
    CHECK(mapped != numbers && numbers[3] == 0 && scalar == 0);
  }
  CHECK(numbers[3] == 8 && scalar == 8);
}

static void a_strided_update_skips_the_gaps(void) {
  int grid[4][6] = {0};
#pragma omp target data map(to : grid)
  {
#pragma omp target
    for (int i = 0; i < 24; i++)
      grid[i / 6][i % 6] = i;
#pragma omp target update from(grid[1 : 2][1 : 2 : 2])
  }
  for (int i = 0; i < 24; i++)
    CHECK(grid[i / 6][i % 6] == (i == 7 || i == 9 || i == 13 || i == 15 ? i : 0));
}

int declared = 1, linked[2] = {2, 3};
#pragma omp declare target to(declared) link(linked)

#pragma omp begin declare target
static int sum_of_globals(void) { return declared + linked[1]; }
#pragma omp end declare target

static void globals_are_declared_or_linked(void) {
  int sum;
  CHECK(IS_PRESENT(&declared) && !IS_PRESENT(linked));
  declared = 10, linked[1] = 30;
#pragma omp target map(to : declared, linked) map(from : sum)
  sum = sum_of_globals();
  CHECK(sum == 31);
#pragma omp target update to(declared)
  CHECK(on_device(&declared) == 10);
}

int read_declared(void) { return declared; }
#pragma omp declare target to(read_declared) indirect

static void a_function_pointer_leads_to_the_devices_version(void) {
  int (*function)(void) = read_declared, result;
  declared = -1;
#pragma omp target map(from : result)
  result = function();
  CHECK(result == 10);
}

int main(void) {
  only_the_first_and_last_reference_copy();
  always_copies_and_delete_ends_all_references();
  a_hold_outlasts_delete();
  a_section_keeps_its_indices();
  data_keeps_its_alignment();
  a_pointer_is_attached_and_stays_the_hosts();
  a_mapper_maps_each_element();
  private_data_is_apart_from_mapped();
  device_addresses_are_given_out();
  a_strided_update_skips_the_gaps();
  globals_are_declared_or_linked();
  a_function_pointer_leads_to_the_devices_version();
  return 0;
}

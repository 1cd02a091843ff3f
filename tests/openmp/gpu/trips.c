/* Small items travel to a GPU together, and each still gets its own bytes. */

// ON: ours 19 22 host cuda hip
// RUN: build
// RUN: run ./trips
// RUN: expect 0 .

// The copies of 100 regions, and of 1,000 and 10,000 structs, with a few for loading the image.
// ON: ours 22 cuda
// RUN: build
// RUN: at_most() { run ./trips "$2"; (($(grep -c '^copy ' driver.log) <= $1)) || fail "too many copies for $2"; }
// RUN: at_most 205 items
// RUN: at_most 205 reductions
// RUN: at_most 50 structs
// RUN: at_most 500 more_structs

// Profilers hear of each item, and with the cache off each has its own allocation and copy.
// ON: ours 22 cuda
// RUN: build -g
// RUN: run_directly offload run -q --trace trace.json --hash -- ./trips items
// RUN: work_in_ranges trace.json >out
// RUN: expect 100 '^transfer,target,.*,in0,'
// RUN: expect 200 '^transfer,target,.*,both2,'
// RUN: expect 200 '^(alloc|free|memory),target,.*,own1,'
// RUN: same 4 "$(jq '[.traceEvents[].args | select(.variable // "" | test("^(in|own)[01]$")).hash // empty] | unique | length' trace.json)"
// RUN: run OFFLOAD_CACHE_BUDGET=0K ./trips items
// RUN: expect 1101 '^copy ' driver.log

#include "../check.h"

#include <omp.h>

#include <stdint.h>
#include <string.h>

enum { REPEATS = 100, WORDS = 8 };

typedef struct {
  long count, *words;
} list_t;
#pragma omp declare mapper(list_t list) map(list, list.words[0 : list.count])

static void items(void) {
  int in0[4] = {1}, in1[4] = {2}, in2[4] = {3}, own0[4] = {4}, own1[4] = {5};
  int both0[4] = {0}, both1[4] = {0}, both2[4] = {0};
  for (int round = 0; round < REPEATS; round++) {
#pragma omp target map(to : in0, in1, in2) map(both0, both1, both2) firstprivate(own0, own1)
    {
      both0[0] += in0[0]++, both1[1] += in1[0]++ + own0[0]++, both2[3] += in2[0]++ + own1[0]++;
    }
  }
  CHECK(both0[0] == REPEATS && both1[1] == 6 * REPEATS && both2[3] == 8 * REPEATS);
  CHECK(in0[0] == 1 && in2[0] == 3 && own1[0] == 5);
}

static void reductions(void) {
  static int data[4096] = {1, 2, 3};
#pragma omp target data map(to : data)
  for (int round = 0; round < REPEATS; round++) {
    int sum = round;
#pragma omp target teams distribute parallel for reduction(+ : sum) num_teams(2)
    for (int i = 0; i < 4096; i++)
      sum += data[i];
    CHECK(sum == round + 6);
  }
}

static void structs(int count) {
  list_t *lists = calloc(count, sizeof *lists);
  for (int i = 0; i < count; i++) {
    lists[i] = (list_t){WORDS, calloc(WORDS, sizeof(long))};
    lists[i].words[0] = i;
  }
#pragma omp target map(lists[0 : count])
  for (int i = 0; i < count; i++)
    lists[i].words[WORDS - 1] = lists[i].words[0] + lists[i].count;
  for (int i = 0; i < count; i++) {
    CHECK(lists[i].count == WORDS && lists[i].words[WORDS - 1] == i + WORDS);
    free(lists[i].words);
  }
  free(lists);
}

/* Items that came together end one by one. Only the bytes that are asked for come back. */
static void survivors(void) {
  _Alignas(256) char aligned[3] = {1, 1, 1};
  char before[5] = {2}, after[9] = {3};
  int is_aligned;
#pragma omp target enter data map(to : before, aligned, after)
#pragma omp target exit data map(release : before)
#pragma omp target map(from : is_aligned)
  {
    char *volatile address = aligned;
    is_aligned = (uintptr_t)address % 256 == 0;
    aligned[0] = aligned[1] = aligned[2] = after[8] = 7;
  }
#pragma omp target update from(aligned[1 : 1], after[8 : 1])
  CHECK(is_aligned && aligned[0] == 1 && aligned[1] == 7 && aligned[2] == 1 && after[8] == 7);
  aligned[0] = aligned[1] = aligned[2] = 9;
#pragma omp target update to(aligned[0 : 1], after[0 : 1])
#pragma omp target exit data map(from : aligned, after)
  CHECK(aligned[0] == 9 && aligned[1] == 7 && aligned[2] == 7 && after[0] == 3 && before[0] == 2);
}

/* Items of separate constructs share a parcel. A copy must not overwrite another's item. */
static void neighbours(void) {
  int sent = 1, between = 2, later = 3;
#pragma omp target enter data map(to : sent)
#pragma omp target enter data map(to : between)
  sent = 4;
#pragma omp target enter data map(always, to : sent) map(to : later)
  sent = between = later = 0;
#pragma omp target exit data map(always, from : sent, between, later)
#pragma omp target exit data map(release : sent)
  CHECK(sent == 4 && between == 2 && later == 3);
}

/* Gives the distance on the device from the first to the last of some items that stay. */
static uintptr_t spread_among_passing_items(void) {
  enum { STAYING = 8 };
  static _Alignas(1024) char staying[STAYING][128], passing[1024];
  uintptr_t addresses[STAYING];
  for (int i = 0; i < STAYING; i++) {
    char *item = staying[i] + 64;
#pragma omp target enter data map(to : item[0 : 64])
#pragma omp target data map(to : passing[64 : 960])
    addresses[i] = (uintptr_t)omp_get_mapped_ptr(item, 0);
  }
  return addresses[STAYING - 1] - addresses[0];
}

/* The pointers in a large array are written apart from its other bytes, also when it is sent again.
 */
static void pointers_in_a_large_array(void) {
  enum { COUNT = 600 };
  static struct {
    long value, *pointer;
  } cells[COUNT];
  static long targets[COUNT];
#pragma omp target enter data map(to : cells)
  for (int i = 0; i < COUNT; i += 50) {
    cells[i].pointer = targets + i;
#pragma omp target enter data map(to : cells[i].pointer[0 : 1])
  }
  for (int i = 0; i < COUNT; i++)
    cells[i].value = i;
#pragma omp target update to(cells)
#pragma omp target
  for (int i = 0; i < COUNT; i += 50)
    *cells[i].pointer = cells[i].value + cells[i + 1].value;
#pragma omp target update from(cells)
  for (int i = 0; i < COUNT; i += 50) {
#pragma omp target update from(targets[i : 1])
    CHECK(cells[i].pointer == targets + i && targets[i] == 2 * i + 1);
  }
}

/* One mapping has a small member and a large one, which come back by different ways. */
static void members_of_both_sizes(void) {
  static struct {
    double large[2000];
    int small;
  } record;
#pragma omp target map(record.large, record.small)
  record.large[1999] = record.small = 3;
  CHECK(record.large[1999] == 3 && record.small == 3);
}

int main(int count, char **arguments) {
  const char *part = count > 1 ? arguments[1] : NULL;
  if (!part || strcmp(part, "items") == 0)
    items();
  if (!part || strcmp(part, "reductions") == 0)
    reductions();
  if (!part || strcmp(part, "structs") == 0)
    structs(1000);
  if (part && strcmp(part, "more_structs") == 0)
    structs(10000);
  if (!part) {
    CHECK(spread_among_passing_items() < 1024);
    survivors();
    neighbours();
    members_of_both_sizes();
    pointers_in_a_large_array();
  }
  return 0;
}

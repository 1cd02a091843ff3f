/* Makes the one mistake that its argument names. Each finding must name its data and its lines. */

// ON: ours 18 22 23
// RUN: build
// RUN: for mistake in pointer member global overrun underrun far long_overrun copy freed dangling \
// RUN:   late_copy unsent half_sent on_host elsewhere function; do
// RUN:   sanitize -- ./mistakes $mistake
// RUN:   same 1 "$status"
// RUN:   expect 1 '^offload: (error|warning): '
// RUN:   expect 1 '^offload: the sanitizer found 1 error and 0 warnings$'
// RUN:   filecheck "${mistake^^}"
// RUN: done
// RUN: for mistake in stale left; do
// RUN:   sanitize -- ./mistakes $mistake
// RUN:   same 0 "$status"
// RUN:   expect 1 '^offload: the sanitizer found 0 errors and 1 warning$'
// RUN:   filecheck "${mistake^^}"
// RUN: done

// ON: ours 22
// RUN: build
// RUN: sanitize -- ./mistakes lost
// RUN: if has_watchpoints; then filecheck LOST; else expect 1 'lost_result is not checked'; fi

// ON: ours 22
// RUN: build -g0
// RUN: sanitize -- ./mistakes overrun
// RUN: expect 1 '^offload: error: out_of_bounds: a kernel writes element 9 .* of a mapping of 36 bytes'
// RUN: expect 1 '^  construct at line [0-9]+, in overrun$'
// RUN: expect 1 'With -g '

#include "../check.h"

#include <omp.h>

#include <string.h>

enum { COUNT = 100000 };

static int cells[COUNT];
static volatile int sink;
/* Keeps the optimiser from seeing a mistake, and loops as they are written. */
static volatile int *const data = cells;

static void pointer(void) {
  volatile int *weights = data;
  // POINTER: error: unmapped_access: a kernel writes element 3 (bytes 12 to 15) {{.*}} weights
  // POINTER-NEXT: statement at {{.*}}mistakes.c:[[@LINE+4]]
  // POINTER-NEXT: construct at {{.*}}mistakes.c:[[@LINE+2]]
  // POINTER-NEXT: Add map(tofrom: weights[0:COUNT])
#pragma omp target
  weights[3] = 1;
}

static void member(void) {
  struct {
    long count;
    volatile int *items;
  } list = {5, data};
  // MEMBER: error: unmapped_access: a kernel writes element 5 {{.*}} pointer at byte 8 of list
  // MEMBER-NEXT: statement at {{.*}}mistakes.c:[[@LINE+2]]
#pragma omp target map(to : list)
  list.items[list.count] = 1;
}

#pragma omp begin declare target
volatile int *shared;
#pragma omp end declare target

static void global(void) {
  shared = data;
#pragma omp target update to(shared)
  // GLOBAL: error: unmapped_access: a kernel writes the host's memory
  // GLOBAL-NEXT: statement at {{.*}}mistakes.c:[[@LINE+2]]
#pragma omp target
  shared[0] = 1;
}

static void on_host_only(void) { sink = 1; }

static void function(void) {
  void (*volatile call)(void) = on_host_only;
  // FUNCTION: error: unmapped_access: a kernel calls one of the host's functions
#pragma omp target map(to : call)
  call();
}

static void overrun(void) {
  volatile int *part = data;
  // OVERRUN: error: out_of_bounds: a kernel writes element 9 {{.*}} of part[0:9], but only bytes 0 to 35
  // OVERRUN-NEXT: statement at {{.*}}mistakes.c:[[@LINE+4]]
  // OVERRUN: out_of_bounds of part[0:9] at {{.*}}mistakes.c:[[@LINE+1]], 1 time
#pragma omp target map(from : part[0 : 9])
  for (int i = 0; i < 10; i++)
    part[i] = i;
}

static void underrun(void) {
  volatile char *text = (volatile char *)data;
  // UNDERRUN: error: out_of_bounds: a kernel reads element 4 (byte 4) of text[5:3]
#pragma omp target map(text[5 : 3])
  text[5] = text[4];
}

static void far(void) {
  volatile int *part = data;
  // FAR: error: out_of_bounds: a kernel reads element 3000 {{.*}} of part[0:9]
#pragma omp target map(part[0 : 9])
  part[0] = part[3000];
}

/* The worker has stopped stepping by the time of the write, which shows only afterwards. */
static void long_overrun(void) {
  volatile int *part = data;
  // LONG_OVERRUN: error: out_of_bounds: a kernel writes byte 36 of part[0:9]
  // LONG_OVERRUN-NEXT: construct at {{.*}}mistakes.c:[[@LINE+1]]
#pragma omp target map(part[0 : 9])
  for (int i = 0; i <= 5000; i++)
    part[i == 5000 ? 9 : 0] = 0;
}

static void copy(void) {
  // COPY: error: out_of_bounds: a copy writes bytes 0 to 100 of a block of 100 bytes
  // COPY-NEXT: statement at {{.*}}mistakes.c:[[@LINE+3]]
  // COPY-NEXT: allocated at {{.*}}mistakes.c:[[@LINE+1]]
  void *block = omp_target_alloc(100, 0);
  CHECK(omp_target_memcpy(block, cells, 101, 0, 0, 0, omp_get_initial_device()) != 0);
}

static void freed(void) {
  volatile int *block = omp_target_alloc(100, 0);
  // FREED: error: use_after_free: a kernel writes element 1
  // FREED: ended at {{.*}}mistakes.c:[[@LINE+1]]
  omp_target_free((void *)block, 0);
#pragma omp target is_device_ptr(block)
  block[1] = 1;
}

static void dangling(void) {
  struct {
    volatile int *items;
  } list = {data};
#pragma omp target enter data map(to : list, list.items[0 : 4])
#pragma omp target enter data map(to : list)
  // DANGLING: error: use_after_free: a kernel writes element 2 {{.*}} of list.items[0:4]
  // DANGLING: ended at {{.*}}mistakes.c:[[@LINE+1]]
#pragma omp target exit data map(release : list.items[0 : 4])
#pragma omp target
  list.items[2] = 1;
}

static void late_copy(void) {
  void *there = NULL;
#pragma omp target data map(to : cells)
  there = omp_get_mapped_ptr(cells, 0);
  // LATE_COPY: error: use_after_free: a copy reads bytes 0 to 3 of cells
  CHECK(omp_target_memcpy(cells, there, 4, 0, 0, omp_get_initial_device(), 0) != 0);
}

static void unsent(void) {
  volatile int *sums = data;
  // UNSENT: error: uninitialised_read: a kernel reads element 0 {{.*}} of sums[0:4]
  // UNSENT: Map sums[0:4] with `to` or `tofrom`
  // UNSENT: uninitialised_read of {{.*}}, 3 times
  for (int round = 0; round < 3; round++) {
#pragma omp target map(from : sums[0 : 4])
    sums[0] += 1;
  }
}

static void half_sent(void) {
  volatile int *all = data;
#pragma omp target data map(alloc : all[0 : 100000])
  {
    // HALF_SENT: error: uninitialised_read: a kernel reads element 60000
    // HALF_SENT: last copied to the device at {{.*}}mistakes.c:[[@LINE+1]]
#pragma omp target update to(all[0 : 30000])
#pragma omp target
    for (int i = 30000; i < 60000; i++)
      all[i] = i;
#pragma omp target
    for (int i = 0; i < COUNT; i++)
      (void)all[i];
  }
}

static void on_host(void) {
  volatile int *there = data;
  // ON_HOST: error: device_pointer_on_host: the host writes byte 8 of cells
  // ON_HOST-NEXT: statement at {{.*}}mistakes.c:[[@LINE+3]]
#pragma omp target data map(to : cells)
#pragma omp target data use_device_ptr(there)
  there[2] = 1;
}

static void elsewhere(void) {
  volatile int *block = omp_target_alloc(100, 1);
  // ELSEWHERE: error: unmapped_access: {{.*}} on another device, number 1
#pragma omp target is_device_ptr(block)
  block[0] = 1;
}

static void stale(void) {
  volatile int *rates = data;
#pragma omp target data map(to : rates[0 : 100000])
  {
    rates[70000] = 2;
    // STALE: warning: stale_read: a kernel reads element 70000 {{.*}} of rates[0:100000]
    // STALE: Add `target update to(rates[0:100000])`
#pragma omp target map(to : rates[0 : 100000])
    for (int i = 0; i < COUNT; i++)
      (void)rates[i];
  }
}

static void lost(void) {
  // LOST: warning: lost_result: the host reads byte 200 of cells
  // LOST-NEXT: statement at {{.*}}mistakes.c:[[@LINE+6]]
  // LOST-NEXT: mapped at {{.*}}mistakes.c:[[@LINE+1]]
#pragma omp target data map(to : cells) map(from : cells[0 : 50])
#pragma omp target
  for (int i = 0; i < 100; i++)
    cells[i] = 7;
  sink = data[50];
}

static void left(void) {
  for (int i = 0; i < 3; i++) {
    // LEFT: warning: never_unmapped: cells[i:1] is still mapped at exit
    // LEFT: never_unmapped of cells[i:1] at {{.*}}mistakes.c:[[@LINE+1]], 3 times
#pragma omp target enter data map(to : cells[i : 1])
  }
}

int main(int count, char **arguments) {
#define MISTAKE(name)                                                                              \
  {                                                                                                \
    #name, name                                                                                    \
  }
  const struct {
    const char *name;
    void (*make)(void);
  } mistakes[] = {
      MISTAKE(pointer),  MISTAKE(member),    MISTAKE(global),       MISTAKE(overrun),
      MISTAKE(underrun), MISTAKE(far),       MISTAKE(long_overrun), MISTAKE(copy),
      MISTAKE(freed),    MISTAKE(dangling),  MISTAKE(late_copy),    MISTAKE(unsent),
      MISTAKE(on_host),  MISTAKE(half_sent), MISTAKE(elsewhere),    MISTAKE(stale),
      MISTAKE(lost),     MISTAKE(left),      MISTAKE(function),
  };
  CHECK(count == 2);
  for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++)
    if (strcmp(arguments[1], mistakes[i].name) == 0)
      mistakes[i].make();
  return 0;
}

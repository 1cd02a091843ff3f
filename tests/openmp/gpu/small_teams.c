/* Generic kernels, whose main thread takes a warp of its own, under a small thread_limit. With an
 * argument it runs a region for which no launch gives the right result. */

// ON: ours 19 22 cuda hip
// RUN: build
// RUN: run ./small_teams
// RUN: run OMP_TEAMS_THREAD_LIMIT=8 ./small_teams
// RUN: run_to_failure ./small_teams impossible
// RUN: expect 1 'may have a parallel region.* and its thread_limit allows 8; raise that$'
// RUN: build -DDIRECT_CALL
// RUN: run_to_failure ./small_teams impossible
// RUN: expect 1 'may have a parallel region'

// ON: ours 22 hip
// RUN: build_unoptimised
// RUN: run ./small_teams
// RUN: run_to_failure ./small_teams impossible
// RUN: expect 1 'may have a parallel region'

#include "../check.h"

enum { COUNT = 70 };
static int numbers[COUNT];

#pragma omp begin declare target
__attribute__((optnone, noinline)) static int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
static int negate(int n) { return -n; }
int (*volatile chosen)(int);

/* Either call keeps a kernel generic. After the direct one, the optimiser leaves no function for a
 * parallel region. */
static int five(int n) {
#ifdef DIRECT_CALL
  (void)negate;
  int (*volatile opaque)(int) = fibonacci;
  return opaque(n);
#else
  chosen = n > 0 ? fibonacci : negate;
  return chosen(n);
#endif
}
#pragma omp end declare target

static void check_and_clear(void) {
  for (int i = 0; i < COUNT; i++) {
    CHECK(numbers[i] == 5);
    numbers[i] = 0;
  }
}

#define FILL_IN_PARALLEL(n)                                                                        \
  {                                                                                                \
    const int value = five(n);                                                                     \
    _Pragma("omp parallel for") for (int i = 0; i < COUNT; i++) numbers[i] = value;                \
  }

static void with_no_parallel_region(int n) {
#pragma omp target teams distribute num_teams(2) thread_limit(1) map(numbers)
  for (int i = 0; i < COUNT; i++)
    numbers[i] = five(n);
  check_and_clear();
}

static void with_no_limit(int n) {
#pragma omp target teams num_teams(1) map(numbers)
  FILL_IN_PARALLEL(n)
  check_and_clear();
}

static void with_a_variable_limit(int n, int limit) {
#pragma omp target teams num_teams(1) thread_limit(limit) map(numbers)
  FILL_IN_PARALLEL(n)
  check_and_clear();
}

static void with_a_constant_limit(int n) {
#pragma omp target teams num_teams(1) thread_limit(8) map(numbers)
  FILL_IN_PARALLEL(n)
  check_and_clear();
}

int main(int count, char **arguments) {
  (void)arguments;
  if (count > 1)
    with_a_constant_limit(5);
  with_no_parallel_region(5);
  with_no_limit(5);
  for (int limit = 1; limit < 200; limit += 31)
    with_a_variable_limit(5, limit);
  return 0;
}

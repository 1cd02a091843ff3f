/* The loop functions of the Fortran archive, with the chunks and the signed indices that flang 22
 * never passes. libomp's own static schedules are the reference. */

// ON: ours 22
// RUN: run_clang 22 -Wall -Wextra -Werror "$0" "$our_runtime/liboffload_fortran.a" -o schedules
// RUN: run_directly KMP_TEAMS_THREAD_LIMIT=64 OMP_NUM_THREADS=2 ./schedules

#include "../check.h"

#include <omp.h>

#include <stdint.h>
#include <string.h>

enum { TEAMS = 3, THREADS = 2, MOST = 40 };

/* The sum over all visits, so that an iteration that ran twice shows. */
static int owners[MOST], expected[MOST];

static int owner(void) { return 100 + omp_get_team_num() * 10 + omp_get_thread_num(); }

static void compare(void) {
  CHECK(memcmp(owners, expected, sizeof owners) == 0);
  memset(owners, 0, sizeof owners);
  memset(expected, 0, sizeof expected);
}

#define PRAGMA(text) _Pragma(#text)
#define REFERENCE(directive)                                                                       \
  PRAGMA(omp directive) for (int i = 0; i < count; i++) expected[i] = owner();

#define DEFINE_TEST(SUFFIX, index_t)                                                               \
  typedef void body_##SUFFIX(index_t, void *);                                                     \
  void __kmpc_for_static_loop_##SUFFIX(void *, body_##SUFFIX *, void *, index_t, index_t, index_t, \
                                       uint8_t);                                                   \
  void __kmpc_distribute_static_loop_##SUFFIX(void *, body_##SUFFIX *, void *, index_t, index_t,   \
                                              uint8_t);                                            \
  void __kmpc_distribute_for_static_loop_##SUFFIX(void *, body_##SUFFIX *, void *, index_t,        \
                                                  index_t, index_t, index_t, uint8_t);             \
                                                                                                   \
  static void visit_##SUFFIX(index_t at, void *data) {                                             \
    __atomic_fetch_add((int *)data + at, owner(), __ATOMIC_RELAXED);                               \
  }                                                                                                \
                                                                                                   \
  static void test_##SUFFIX(int count, int chunk, index_t same_chunk) {                            \
    REFERENCE(parallel for schedule(static, chunk))                                                \
    PRAGMA(omp parallel)                                                                           \
    __kmpc_for_static_loop_##SUFFIX(NULL, visit_##SUFFIX, owners, count, THREADS, same_chunk, 0);  \
    compare();                                                                                     \
    REFERENCE(teams distribute num_teams(TEAMS) dist_schedule(static, chunk))                      \
    PRAGMA(omp teams num_teams(TEAMS))                                                             \
    __kmpc_distribute_static_loop_##SUFFIX(NULL, visit_##SUFFIX, owners, count, same_chunk, 0);    \
    compare();                                                                                     \
    REFERENCE(teams distribute parallel for num_teams(TEAMS) thread_limit(THREADS)                 \
                  dist_schedule(static, chunk) schedule(static, 2))                                \
    PRAGMA(omp teams num_teams(TEAMS) thread_limit(THREADS))                                       \
    PRAGMA(omp parallel)                                                                           \
    __kmpc_distribute_for_static_loop_##SUFFIX(NULL, visit_##SUFFIX, owners, count, THREADS,       \
                                               same_chunk, 2, 0);                                  \
    compare();                                                                                     \
  }

DEFINE_TEST(4, int32_t)
DEFINE_TEST(4u, uint32_t)
DEFINE_TEST(8, int64_t)
DEFINE_TEST(8u, uint64_t)

int main(void) {
  for (int count = 0; count <= MOST; count += 8) {
    for (int chunk = 1; chunk < 12; chunk += 5) {
      test_4(count, chunk, chunk);
      test_4u(count, chunk, chunk);
      test_8(count, chunk, chunk);
      test_8u(count, chunk, chunk);
    }
  }
  test_4(-5, 1, 1);
  test_8(-5, 1, 1);
  /* A chunk so large that the next one's start would wrap. */
  test_4u(MOST, MOST, UINT32_MAX);
  test_8u(MOST, MOST, UINT64_C(1) << 63);
  return 0;
}

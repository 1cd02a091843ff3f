/* Loops that are shared among teams, among threads, or both. The compiler passes the body as a
 * function of the iteration's number, which counts from 0, and adds the barrier itself. */

#include "libomp.h"

#include <stdbool.h>

/* What remains of the iterations that a static schedule gives one worker. */
typedef struct {
  uint64_t next, end;
  uint64_t chunk;
  /* The iterations of other workers between two chunks. */
  uint64_t gap;
} share_t;

typedef struct {
  uint64_t begin, end;
} range_t;

static uint64_t advanced(uint64_t from, uint64_t steps, uint64_t end) {
  return steps < end - from ? from + steps : end;
}

static uint64_t saturating_product(uint64_t left, uint64_t right) {
  uint64_t product;
  return __builtin_mul_overflow(left, right, &product) ? UINT64_MAX : product;
}

/* Chunks go round the workers. With a chunk of 0, each worker has one, and their sizes differ by at
 * most 1. */
static share_t share_of(range_t range, uint64_t worker, uint64_t workers, uint64_t chunk) {
  if (chunk) {
    const uint64_t first = advanced(range.begin, saturating_product(chunk, worker), range.end);
    return (share_t){first, range.end, chunk, saturating_product(chunk, workers - 1)};
  }
  const uint64_t count = range.end - range.begin, each = count / workers, extra = count % workers;
  const uint64_t first = range.begin + worker * each + (worker < extra ? worker : extra);
  const uint64_t size = each + (worker < extra);
  return (share_t){first, first + size, size, 0};
}

static bool take_chunk(share_t *share, range_t *range) {
  *range = (range_t){share->next, advanced(share->next, share->chunk, share->end)};
  share->next = advanced(range->end, share->gap, share->end);
  return range->begin < range->end;
}

static share_t teams_share(range_t range, uint64_t chunk) {
  return share_of(range, omp_get_team_num(), omp_get_num_teams(), chunk);
}

static share_t threads_share(range_t range, uint64_t chunk) {
  return share_of(range, omp_get_thread_num(), omp_get_num_threads(), chunk);
}

#define AT_LEAST_0(number) ((number) > 0 ? (uint64_t)(number) : 0)
#define ALL_OF(count) ((range_t){0, AT_LEAST_0(count)})

/* `threads` repeats omp_get_num_threads, and `is_oversubscribed` only allows a shortcut on a GPU.
 */
#define DEFINE_LOOPS(SUFFIX, index_t)                                                              \
  static void run_##SUFFIX(share_t share, void body(index_t, void *), void *data) {                \
    for (range_t range; take_chunk(&share, &range);)                                               \
      for (uint64_t at = range.begin; at < range.end; at++)                                        \
        body((index_t)at, data);                                                                   \
  }                                                                                                \
                                                                                                   \
  void __kmpc_for_static_loop_##SUFFIX(location_t *location, void body(index_t, void *),           \
                                       void *data, index_t count, index_t threads, index_t chunk,  \
                                       uint8_t is_oversubscribed) {                                \
    (void)location, (void)threads, (void)is_oversubscribed;                                        \
    run_##SUFFIX(threads_share(ALL_OF(count), AT_LEAST_0(chunk)), body, data);                     \
  }                                                                                                \
                                                                                                   \
  void __kmpc_distribute_static_loop_##SUFFIX(location_t *location, void body(index_t, void *),    \
                                              void *data, index_t count, index_t chunk,            \
                                              uint8_t is_oversubscribed) {                         \
    (void)location, (void)is_oversubscribed;                                                       \
    run_##SUFFIX(teams_share(ALL_OF(count), AT_LEAST_0(chunk)), body, data);                       \
  }                                                                                                \
                                                                                                   \
  void __kmpc_distribute_for_static_loop_##SUFFIX(                                                 \
      location_t *location, void body(index_t, void *), void *data, index_t count,                 \
      index_t threads, index_t team_chunk, index_t thread_chunk, uint8_t is_oversubscribed) {      \
    (void)location, (void)threads, (void)is_oversubscribed;                                        \
    share_t share = teams_share(ALL_OF(count), AT_LEAST_0(team_chunk));                            \
    for (range_t range; take_chunk(&share, &range);)                                               \
      run_##SUFFIX(threads_share(range, AT_LEAST_0(thread_chunk)), body, data);                    \
  }

DEFINE_LOOPS(4, int32_t)
DEFINE_LOOPS(4u, uint32_t)
DEFINE_LOOPS(8, int64_t)
DEFINE_LOOPS(8u, uint64_t)

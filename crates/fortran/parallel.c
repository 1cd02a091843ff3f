/* Parallel regions and reductions within a team. */

#include "libomp.h"

#include <stdlib.h>

/* flang packs what a region shares into one argument, or has none. It gives proc_bind to libomp
 * itself. */
void __kmpc_parallel_60(location_t *location, int32_t thread, int32_t condition, int32_t threads,
                        int binding, microtask_t *body, void *wrapper, void **arguments,
                        int64_t count, int32_t is_strict) {
  (void)binding, (void)wrapper, (void)is_strict;
  if (!condition || threads > 0)
    __kmpc_push_num_threads(location, thread, condition ? threads : 1);
  __kmpc_fork_call(location, 1, body, count > 0 ? arguments[0] : NULL);
}

/* flang combines a reduction across teams from inside each team's parallel region. There libomp's
 * own functions would keep only that team's threads apart, so every thread takes the reduction's
 * lock instead. */

enum { COMBINE_AND_CALL_END = 1 };

int32_t __kmpc_reduce_nowait(location_t *location, int32_t thread, int32_t count, size_t size,
                             void *values, void *combine, lock_t *lock) {
  (void)count, (void)size, (void)values, (void)combine;
  __kmpc_critical(location, thread, lock);
  return COMBINE_AND_CALL_END;
}

void __kmpc_end_reduce_nowait(location_t *location, int32_t thread, lock_t *lock) {
  __kmpc_end_critical(location, thread, lock);
}

int32_t __kmpc_reduce(location_t *location, int32_t thread, int32_t count, size_t size,
                      void *values, void *combine, lock_t *lock) {
  return __kmpc_reduce_nowait(location, thread, count, size, values, combine, lock);
}

void __kmpc_end_reduce(location_t *location, int32_t thread, lock_t *lock) {
  __kmpc_end_critical(location, thread, lock);
  __kmpc_barrier(location, thread);
}

/* Memory that a team's threads share. */
void *__kmpc_alloc_shared(size_t size) { return malloc(size); }

void __kmpc_free_shared(void *block, size_t size) {
  (void)size;
  free(block);
}

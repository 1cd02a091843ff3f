/* The functions of libomp that this archive stands on. No installed header declares the __kmpc
 * ones. */

#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct location location_t;
typedef struct task task_t;
typedef struct lock lock_t;

/* The body of a team or a thread. It is given the thread's global and local numbers. */
typedef void microtask_t(int32_t *global_thread, int32_t *local_thread, void *data);

#pragma GCC visibility push(default)

int omp_get_level(void);
int omp_get_num_teams(void);
int omp_get_team_num(void);
int omp_get_num_threads(void);
int omp_get_thread_num(void);

int32_t __kmpc_global_thread_num(location_t *);
void __kmpc_push_num_teams(location_t *, int32_t thread, int32_t teams, int32_t thread_limit);
void __kmpc_fork_teams(location_t *, int32_t count, microtask_t *, ...);
void __kmpc_push_num_threads(location_t *, int32_t thread, int32_t threads);
void __kmpc_fork_call(location_t *, int32_t count, microtask_t *, ...);
void __kmpc_serialized_parallel(location_t *, int32_t thread);
void __kmpc_end_serialized_parallel(location_t *, int32_t thread);
void __kmpc_barrier(location_t *, int32_t thread);
void __kmpc_critical(location_t *, int32_t thread, lock_t *);
void __kmpc_end_critical(location_t *, int32_t thread, lock_t *);

task_t *__kmpc_omp_task_alloc(location_t *, int32_t thread, int32_t flags, size_t task_size,
                              size_t shared_size, void *entry);
void __kmpc_omp_task_begin_if0(location_t *, int32_t thread, task_t *);
void __kmpc_omp_task_complete_if0(location_t *, int32_t thread, task_t *);
void __kmpc_set_thread_limit(location_t *, int32_t thread, int32_t limit);

#pragma GCC visibility pop

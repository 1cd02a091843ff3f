/* Peers in shared libraries of their own, so that they pay for the call as we do. */

#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* peers.cpp: libomptarget's design, and a call that does nothing. */
void *locked_pool_create(size_t size);
int locked_pool_acquire(void *pool, void **resource);
int locked_pool_release(void *pool, void *resource);
int empty_call(const void *record);

/* array-queue/: crossbeam's lock-free queue. */
void *array_queue_create(size_t size);
int array_queue_acquire(void *queue, void **resource);
int array_queue_release(void *queue, void *resource);

#ifdef __cplusplus
}
#endif

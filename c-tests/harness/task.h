/* Lines threads up with no clock: one is parked where the test wants it, and another is let run
 * until it can go no further. */

#pragma once

#include "test.h"

#include <stdatomic.h>

typedef struct {
  pthread_t thread;
  void (*body)(void);
  atomic_int id;
  atomic_bool is_done;
} task_t;

/* Runs `body` on a new thread. */
void start_task(task_t *task, void (*body)(void));
/* Returns when the task is done, or stays asleep. A long nap looks like a wait, so a test may count
 * on this to be sharp, but never to pass. */
void await_stuck(const task_t *task);
void finish_task(task_t *task);

/* Runs `body` in a child for each n from 1, with the n-th call of `pass_trap` set to park its
 * thread. That ends with the first run in which there are fewer calls; it gives their number. */
int for_each_trap(void (*body)(void));
/* Whether this is the call that the trap is set for. */
bool is_trap_reached(void);
void pass_trap(const char *where);
/* Waits for a thread to be parked. If the task ends first, so does the run. */
void await_trapped(task_t *task);
void release_trap(void);
/* Ends a run whose trap was never reached. */
void end_traps(void);

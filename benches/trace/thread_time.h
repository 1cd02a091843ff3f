#pragma once

#include <time.h>

/* The nanoseconds for which this thread has run, in the kernel too. Other load does not count. */
static inline double thread_time(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

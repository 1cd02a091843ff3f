/* A profiler that keeps what it hears. */

#pragma once

#include "test.h"

enum { MAX_HEARD = 512 };

typedef struct {
  offload_record_t record;
  char name[64];
  void *data;
} heard_t;

typedef struct {
  offload_profiler_t profiler;
  pthread_mutex_t lock;
  heard_t heard[MAX_HEARD];
  int count, beginnings, flushes, detaches;
} listener_t;

/* Attaches a new listener. At each beginning it hangs the correlation id on the operation. */
listener_t *listen_to(uint32_t kinds, uint32_t flags);
/* How many records it has of a set of kinds. */
int count_heard(listener_t *listener, uint32_t kinds);
/* Its one record of a kind. */
const offload_record_t *only_heard(listener_t *listener, uint32_t kind);

#include "listener.h"

static void on_begin(void *user, const offload_record_t *record, void **data) {
  listener_t *listener = user;
  pthread_mutex_lock(&listener->lock);
  listener->beginnings++;
  pthread_mutex_unlock(&listener->lock);
  *data = (void *)(uintptr_t)record->correlation;
}

static void on_record(void *user, const offload_record_t *record, void *data) {
  listener_t *listener = user;
  pthread_mutex_lock(&listener->lock);
  CHECK(listener->count < MAX_HEARD && listener->detaches == 0);
  CHECK(record->start_ns <= record->end_ns);
  heard_t *heard = &listener->heard[listener->count++];
  *heard = (heard_t){.record = *record, .data = data};
  snprintf(heard->name, sizeof heard->name, "%s", record->name);
  heard->record.name = heard->name;
  pthread_mutex_unlock(&listener->lock);
}

static void on_flush(void *user) { ((listener_t *)user)->flushes++; }
static void on_detach(void *user) { ((listener_t *)user)->detaches++; }

listener_t *listen_to(uint32_t kinds, uint32_t flags) {
  static listener_t listeners[4];
  static size_t used;
  CHECK(used < LENGTH(listeners));
  listener_t *listener = &listeners[used++];
  pthread_mutex_init(&listener->lock, NULL);
  OK(profiler_attach(&SIZED(offload_profiler_config_t, .user = listener, .kinds = kinds,
                            .flags = flags, .on_begin = on_begin, .on_record = on_record,
                            .on_flush = on_flush, .on_detach = on_detach),
                     &listener->profiler));
  return listener;
}

int count_heard(listener_t *listener, uint32_t kinds) {
  int count = 0;
  pthread_mutex_lock(&listener->lock);
  for (int i = 0; i < listener->count; i++)
    count += (listener->heard[i].record.kind & kinds) != 0;
  pthread_mutex_unlock(&listener->lock);
  return count;
}

const offload_record_t *only_heard(listener_t *listener, uint32_t kind) {
  EQUAL(count_heard(listener, kind), 1);
  const heard_t *heard = listener->heard;
  while (heard->record.kind != kind)
    heard++;
  return &heard->record;
}

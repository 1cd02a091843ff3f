#include "trace_times.h"

#include <offload.h>

#include <pthread.h>
#include <stdlib.h>

/* The operation that libomptarget is about to ask our plugin for. */
static _Thread_local traced_t *expected;

static void add_with_end_time(traced_t *traced, uint64_t time) {
  if (traced->kind == OFFLOAD_KIND_KERNEL)
    traced->record.kernel.end_time = time;
  else
    traced->record.data_op.end_time = time;
  trace_add(traced->trace, &traced->record);
}

static void on_work_queued(void *user, const offload_record_t *work, void **data) {
  (void)user;
  /* Another kind is of a step on the way, such as making room for a reduction. */
  if (!expected || expected->kind != work->kind)
    return;
  traced_t *waiting = malloc(sizeof *waiting);
  if (!waiting)
    return;
  *waiting = *expected;
  waiting->trace->awaited++;
  *data = waiting;
  expected->trace = NULL;
  expected = NULL;
}

static void on_work_over(void *user, const offload_record_t *work, void *data) {
  (void)user;
  traced_t *waiting = data;
  if (!waiting)
    return;
  waiting->record.time = work->start_ns;
  if (work->kind == OFFLOAD_KIND_KERNEL)
    waiting->record.kernel.granted_teams = work->grid[0];
  else if (work->kind == OFFLOAD_KIND_ALLOC)
    waiting->record.data_op.to = (void *)work->address;
  add_with_end_time(waiting, work->end_ns);
  waiting->trace->awaited--;
  free(waiting);
}

static void attach(void) {
  const offload_profiler_config_t config = {
      .struct_size = sizeof config,
      .kinds = OFFLOAD_KIND_ALLOC | OFFLOAD_KIND_FREE | OFFLOAD_KIND_TRANSFER | OFFLOAD_KIND_KERNEL,
      .on_begin = on_work_queued,
      .on_record = on_work_over,
  };
  /* If this fails, records have the host's times. */
  profiler_attach(&config, NULL);
}

void trace_times_listen(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, attach);
}

bool traced_begin(traced_t *traced, trace_t *trace, event_t plain_event, uint32_t kind,
                  uint64_t region_id) {
  if (!trace_prepare(trace, plain_event, region_id, &traced->record))
    return false;
  traced->trace = trace;
  traced->kind = kind;
  expected = trace->on_start ? traced : NULL;
  return true;
}

void traced_end(traced_t *traced) {
  expected = NULL;
  if (traced->trace)
    add_with_end_time(traced, profiler_now());
  traced->trace = NULL;
}

/* Gives a traced operation its times: the library's where it does the work, else the host's. */

#pragma once

#include "trace.h"

typedef struct {
  /* Null if the operation is not traced, or once its record is waiting for the library's. */
  trace_t *trace;
  /* The kind of the library's record for the same work. */
  uint32_t kind;
  trace_record_t record;
} traced_t;

/* From now on, hears of the library's work. */
void trace_times_listen(void);

/* This thread starts an operation. If that is traced, the caller fills in the rest of the record.
 */
bool traced_begin(traced_t *traced, trace_t *trace, event_t plain_event, uint32_t kind,
                  uint64_t region_id);

/* libomptarget has returned from it, though the work may be only queued. */
void traced_end(traced_t *traced);

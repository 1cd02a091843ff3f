/* OpenMP's device tracing interface: a device's records, in buffers that the client lends. */

#pragma once

#include "ompt_abi.h"

#include <stdatomic.h>
#include <stdbool.h>

/* The client knows a device by the address of this. */
typedef struct trace {
  struct trace *next;
  int device, processors;
  /* If set, it runs when the client starts tracing, and records wait for the device's times. */
  void (*on_start)(void);
  /* A bit for each event that the client wants. */
  atomic_uint_fast64_t events;
  atomic_bool is_started, is_paused, is_closed;
  /* Records that wait for their work to end. */
  atomic_size_t awaited;

  /* These are under the lock in trace.c. */
  on_buffer_request_t *request;
  on_buffer_complete_t *complete;
  char *buffer;
  size_t capacity, used;
} trace_t;

/* Lines our clock up with that of the OpenMP runtime which `runtime_lookup` belongs to. */
void trace_set_clock(lookup_t runtime_lookup);

/* Once for each trace, which is never freed. `processors` is 0 if that is not known. */
void trace_initialize(trace_t *trace, int device, int processors, void (*on_start)(void));

/* Hands over the last records. None follows, and the trace cannot be started again. */
void trace_close(trace_t *trace);

/* Its device is open again, so the client may start it anew. */
void trace_reopen(trace_t *trace);

/* An entry point of the interface by its name in the specification, or null. */
function_t trace_lookup(const char *name);

/* If the client wants this event now, in its plain or its EMI form, starts a record of it. */
bool trace_prepare(trace_t *trace, event_t plain_event, uint64_t region_id, trace_record_t *record);

void trace_add(trace_t *trace, const trace_record_t *record);

/* What src/ompt needs of the observer's code beside its functions, so that no layout or string is
 * written twice. */

#include "../../plugins/libomptarget/ompt_marker.h"
#include "../observer/trace.h"

#include <stdlib.h>

const char *trace_documentation(void) { return OFFLOAD_OMPT_RUNTIME_MARKER; }

/* It lasts as long as the process. */
trace_t *trace_new(int device, int processors) {
  trace_t *trace = malloc(sizeof *trace);
  if (trace)
    trace_initialize(trace, device, processors, NULL);
  return trace;
}

/* Counts a record that waits for its work to end (1), or that has stopped waiting (-1). */
void trace_await(trace_t *trace, int change) { trace->awaited += change; }

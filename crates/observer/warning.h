#pragma once

#include <offload.h>

#include <stdio.h>
#include <unistd.h>

/* Tells the user why a tool that they listed cannot do its job: all that we ever print. */
#define warn(format, ...)                                                                          \
  dprintf(STDERR_FILENO, "offload: OMP_TOOL_LIBRARIES: " format "\n", ##__VA_ARGS__)

/* Tells whoever reads the trace what it lacks. The report shows a mark of this form first. */
#define note_in_trace(text)                                                                        \
  profiler_report(&(offload_record_t){.struct_size = sizeof(offload_record_t),                     \
                                      .kind = OFFLOAD_KIND_MARK,                                   \
                                      .name = "offload: " text})

/* libomptarget's devices. */

#pragma once

#include "trace.h"

#include <offload.h>

/* Who tells profilers of a device's work. */
typedef enum {
  /* We do, from the runtime's callbacks. */
  REPORTED_HERE,
  /* The library does, under our plugin. The regions are still ours to report. */
  REPORTED_BY_PLUGIN,
  /* Our own runtime does, and serves the client too. */
  REPORTED_BY_RUNTIME,
} reporter_t;

typedef struct device {
  struct device *next;
  /* OpenMP's number. */
  int number;
  atomic_bool is_live;
  reporter_t reporter;
  bool is_gpu;
  /* For what we report: its number in records, and the library's device if that times the work. */
  int32_t profiler_number;
  offload_device_t timed;
  trace_t trace;
} device_t;

on_device_initialize_t on_device_initialize;
on_device_finalize_t on_device_finalize;
on_device_load_t on_device_load;

/* The live device of that number, or null: the host is none, nor is a device of our own runtime's.
 * A device is never freed. */
device_t *device_find(int number);

bool devices_were_seen(void);

/* Ends the devices that are left when the tool is finalised. */
void devices_retire(void);

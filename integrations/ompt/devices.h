/* libomptarget's devices. */

#pragma once

#include "trace.h"

typedef struct device {
  struct device *next;
  /* OpenMP's number. */
  int number;
  atomic_bool is_live;
  /* It belongs to our libomptarget plugin, so the library itself reports its work. */
  bool is_ours;
  /* Otherwise, its number in profilers' records. */
  int32_t profiler_number;
  trace_t trace;
} device_t;

on_device_initialize_t on_device_initialize;
on_device_finalize_t on_device_finalize;
on_device_load_t on_device_load;

/* The live device of that number, or null: the host is none. A device is never freed. */
device_t *device_find(int number);

bool devices_were_seen(void);

/* Ends the devices that are left when the tool is finalised. */
void devices_retire(void);

/* A clock and a device whose times come from a model, so that a trace is the same on any machine.
 */

#pragma once

#include <offload.h>

enum { COPY_US = 3000, SMALL_COPY_US = 1000, ALLOC_US = 1500 };

/* Registers the device's backend, and leaves out all others. It must be the first call of the
 * library. A kernel's second argument is its length in microseconds. */
offload_status_t start_modelled_device(void);

/* The host works for so long. */
void spend(unsigned long microseconds);

/* The client: the tool that would have run without ours. The runtime starts only one tool, so we
 * start this one, and pass on the callbacks that we hold in its place. */

#pragma once

#include "ompt_abi.h"

/* Starts the first tool that wants to run: `next`, if there is one, then one that is loaded after
 * us, then those listed after `self`. */
void client_start(start_tool_t *self, start_tool_t *next, unsigned omp_version,
                  const char *runtime_version);

/* Keeps the client's callback for this event from the runtime, for us to call. */
void client_hold(event_t event);

void client_initialize(lookup_t runtime_lookup, int initial_device);

void client_finalize(void);

/* The client's callback for an event that we hold, or null. */
function_t client_callback(event_t event);

#define CLIENT_CALLBACK(type, event) ((type *)client_callback(event))

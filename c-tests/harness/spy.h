/* The example backend under the name "spy", with a test's own code before each of its functions. */

#pragma once

#include "test.h"

#include <stdatomic.h>

/* Gets the member's name, and the size if it is `memory_alloc`. An error takes the call's place. */
typedef offload_status_t (*spy_hook_t)(const char *function, size_t size);

/* Calls that have begun and not ended, and objects that were made and not destroyed. */
extern atomic_int spy_running, spy_streams, spy_events, spy_blocks, spy_modules, spy_devices;

/* `hook` may be null. */
const offload_backend_t *spy_table(spy_hook_t hook);
/* Starts the runtime, and registers the spy, whose device is then the first. */
void start_with_spy(spy_hook_t hook);

/* liboffload_ompt.so: an OMPT tool that reports libomptarget's work to our profilers, and gives
 * the next tool the device tracing interface. This file starts and ends it. */

#include "client.h"
#include "devices.h"
#include "operations.h"
#include "sources.h"
#include "warning.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

static bool has_device_callbacks;
static atomic_bool is_exiting;

static void note_exit(void) { is_exiting = true; }

static bool hold(set_callback_t set_callback, event_t event, function_t callback) {
  if (set_callback(event, callback) <= SET_NEVER)
    return false;
  client_hold(event);
  return true;
}

/* The runtime calls no plain callback while the EMI one is set, so we stand in for both. */
static bool hold_pair(set_callback_t set_callback, event_t emi, event_t plain,
                      function_t callback) {
  if (!hold(set_callback, emi, callback))
    return false;
  client_hold(plain);
  return true;
}

static int initialize(lookup_t lookup, int initial_device, tool_data_t *data) {
  (void)data;
  const set_callback_t set = (set_callback_t)lookup("ompt_set_callback");
  has_device_callbacks = hold(set, EVENT_DEVICE_INITIALIZE, (function_t)on_device_initialize) &&
                         hold(set, EVENT_DEVICE_FINALIZE, (function_t)on_device_finalize) &&
                         hold(set, EVENT_DEVICE_LOAD, (function_t)on_device_load) &&
                         hold_pair(set, EVENT_TARGET_EMI, EVENT_TARGET, (function_t)on_target) &&
                         hold_pair(set, EVENT_DATA_OP_EMI, EVENT_DATA_OP, (function_t)on_data_op) &&
                         hold_pair(set, EVENT_SUBMIT_EMI, EVENT_SUBMIT, (function_t)on_submit);
  /* Registered after the runtime's own handler, so that it runs before. */
  atexit(note_exit);
  trace_set_clock(lookup);
  client_initialize(lookup, initial_device);
  return true;
}

static int is_libomptarget(struct dl_phdr_info *library, size_t size, void *user) {
  (void)size, (void)user;
  return strstr(library->dlpi_name, "libomptarget.so") != NULL;
}

/* Only at the end is it certain that libomptarget has had its chance to connect. */
static void explain_silence(void) {
  if (devices_were_seen() || !dl_iterate_phdr(is_libomptarget, NULL))
    return;
  if (!has_device_callbacks) {
    warn("no device was seen: this OpenMP runtime has no device callbacks, as LLVM 19's has");
    return;
  }
  void *libomp = dlopen("libomp.so", RTLD_LAZY | RTLD_NOLOAD);
  if (libomp)
    dlclose(libomp);
  else
    warn("no device was seen: libomptarget reports to tools only if it can open plain libomp.so; "
         "add the folder with that link to LD_LIBRARY_PATH");
}

static void finalize(tool_data_t *data) {
  (void)data;
  if (!is_exiting && devices_were_seen())
    note_in_trace(
        "OpenMP ended its tools before the program ended, as a hard pause does; any later "
        "work is missing");
  devices_retire();
  client_finalize();
  explain_silence();
}

/* Another tool's symbol may come before the exported one, so this is how we know ourselves. */
static start_tool_t start_tool;

static tool_t *start_before(start_tool_t *next, unsigned omp_version, const char *runtime_version) {
  static tool_t tool = {.initialize = initialize, .finalize = finalize};
  static atomic_bool is_started;
  if (atomic_exchange(&is_started, true))
    return NULL;
  client_start(start_tool, next, omp_version, runtime_version);
  return &tool;
}

static tool_t *start_tool(unsigned omp_version, const char *runtime_version) {
  return start_before(NULL, omp_version, runtime_version);
}

__attribute__((alias("start_tool"), visibility("default"))) start_tool_t ompt_start_tool;
__attribute__((visibility("default"))) start_preloaded_t offload_ompt_start;

tool_t *offload_ompt_start(const preload_t *preload, unsigned omp_version,
                           const char *runtime_version) {
  sources_listen(preload);
  return start_before(preload->next_tool, omp_version, runtime_version);
}

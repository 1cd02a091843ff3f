/* An OMPT tool that knows only omp-tools.h. It prints a line for each callback and trace record.
 *
 *   TOOL_EMI      if set, it takes the EMI callbacks and records instead of the plain ones
 *   TOOL_BUFFER   the bytes in each buffer that it lends
 *   TOOL_CONTROL  pause, flush, stop or kernels: what it does to the trace after the first region
 *   TOOL_NULLS    if set, it names no device where it can, and its first buffer is null
 *   TOOL_REENTER  if set, it flushes the trace from within its buffer callback
 *   TOOL_DECLINE  if set, its initialiser turns the runtime down */

#include "../check.h"

#include <omp-tools.h>
#include <omp.h>

#include <dlfcn.h>
#include <inttypes.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define ENTRY_POINTS(DO)                                                                           \
  DO(set_trace_ompt);                                                                              \
  DO(start_trace);                                                                                 \
  DO(pause_trace);                                                                                 \
  DO(flush_trace);                                                                                 \
  DO(stop_trace);                                                                                  \
  DO(advance_buffer_cursor);                                                                       \
  DO(get_record_type);                                                                             \
  DO(get_record_ompt);                                                                             \
  DO(get_record_native);                                                                           \
  DO(get_record_abstract);                                                                         \
  DO(set_trace_native);                                                                            \
  DO(get_device_num_procs);                                                                        \
  DO(get_device_time);                                                                             \
  DO(translate_time)
#define DECLARE(name) static ompt_##name##_t name
ENTRY_POINTS(DECLARE);

enum { MAX_DEVICES = 16, FIRST_ID = 1000000 };
static struct {
  ompt_device_t *handle;
  ompt_device_time_t started;
  atomic_bool is_finalized;
} devices[MAX_DEVICES];
static atomic_int buffers_out, buffers_lent;
static atomic_ulong next_id = FIRST_ID;
static _Thread_local int regions_open;
static bool is_emi;

static const char *name_of(ompt_target_data_op_t type) {
  static const char *const names[] = {"", "alloc", "to-device", "to-host", "free"};
  return type <= ompt_target_data_delete ? names[type] : "other";
}

/* The trace. */

static void lend_buffer(int device, ompt_buffer_t **buffer, size_t *size) {
  CHECK(!devices[device].is_finalized);
  const char *setting = getenv("TOOL_BUFFER");
  *size = setting ? strtoul(setting, NULL, 10) : 1000;
  *buffer = *size ? malloc(*size) : NULL;
  if (getenv("TOOL_NULLS") && buffers_lent++ == 0) {
    free(*buffer);
    *buffer = NULL;
  }
  buffers_out += *buffer != NULL;
}

static void print_work(int device, const ompt_record_ompt_t *record, const char *name, size_t size,
                       ompt_id_t id, ompt_device_time_t end) {
  CHECK(record->time <= end && end <= get_device_time(devices[device].handle));
  CHECK(id && (id >= FIRST_ID) == is_emi);
  printf("record %s size=%zu region=%" PRIu64 " span=%" PRIu64 "-%" PRIu64 "\n", name, size,
         record->target_id, record->time, end);
}

static void print_record(int device, const ompt_record_ompt_t *record) {
  const ompt_record_target_data_op_t *op = &record->record.target_data_op;
  const ompt_record_target_kernel_t *kernel = &record->record.target_kernel;
  CHECK(record->time >= devices[device].started);
  if (record->type == (is_emi ? ompt_callback_target_emi : ompt_callback_target)) {
    const bool is_begin = record->record.target.endpoint == ompt_scope_begin;
    printf("record %s region=%" PRIu64 "\n", is_begin ? "begin" : "end", record->target_id);
  } else if (record->type ==
             (is_emi ? ompt_callback_target_submit_emi : ompt_callback_target_submit)) {
    print_work(device, record, "kernel", 0, kernel->host_op_id, kernel->end_time);
  } else {
    CHECK(record->type ==
          (is_emi ? ompt_callback_target_data_op_emi : ompt_callback_target_data_op));
    CHECK(op->optype == ompt_target_data_delete ? op->src_addr : op->dest_addr);
    print_work(device, record, name_of(op->optype), op->bytes, op->host_op_id, op->end_time);
  }
}

static void read_buffer(int device, ompt_buffer_t *buffer, size_t size, ompt_buffer_cursor_t cursor,
                        int is_ours_again) {
  CHECK(!devices[device].is_finalized);
  static atomic_int readers;
  CHECK(++readers == 1);
  if (getenv("TOOL_REENTER"))
    CHECK(flush_trace(NULL) && sched_yield() == 0);
  for (bool has_record = size != 0; has_record;) {
    CHECK(get_record_type(buffer, cursor) == ompt_record_ompt);
    print_record(device, get_record_ompt(buffer, cursor));
    has_record = advance_buffer_cursor(devices[device].handle, buffer, size, cursor, &cursor);
  }
  readers--;
  if (is_ours_again) {
    buffers_out--;
    free(buffer);
  }
}

static void check_clock(ompt_device_t *device) {
  const double before = omp_get_wtime();
  const double translated = translate_time(device, get_device_time(device));
  const double after = omp_get_wtime(), tolerance = 1e-3;
  CHECK(before - tolerance <= translated && translated <= after + tolerance);
}

/* The program's second and third regions are left out by a pause. */
static void control_trace(int number) {
  static atomic_int regions;
  const int ended = ++regions;
  const char *control = getenv("TOOL_CONTROL");
  ompt_device_t *device = devices[number].handle;
  if (!start_trace)
    return;
  check_clock(device);
  if (getenv("TOOL_NULLS") && ended == 1)
    CHECK(start_trace(NULL, lend_buffer, read_buffer));
  if (control && strcmp(control, "pause") == 0 && (ended == 1 || ended == 3))
    CHECK(pause_trace(device, ended == 1));
  if (!control || ended != 1)
    return;
  if (strcmp(control, "flush") == 0)
    CHECK(flush_trace(device));
  if (strcmp(control, "stop") == 0)
    CHECK(stop_trace(device));
  if (strcmp(control, "kernels") == 0) {
    CHECK(set_trace_ompt(device, false, 0) == ompt_set_always);
    CHECK(set_trace_ompt(device, true, ompt_callback_target_submit) == ompt_set_always);
  }
  printf("controlled\n");
}

/* Callbacks. */

static void on_device_initialize(int number, const char *type, ompt_device_t *device,
                                 ompt_function_lookup_t lookup, const char *documentation) {
  printf("callback device\n");
  CHECK(number < MAX_DEVICES);
  if (!lookup("ompt_start_trace"))
    return;
#define LOOK_UP(name)                                                                              \
  (name) = (ompt_##name##_t)lookup("ompt_" #name);                                                 \
  CHECK(name)
  ENTRY_POINTS(LOOK_UP);
  devices[number].handle = device;
  devices[number].started = get_device_time(device);
  const unsigned emi_events[] = {ompt_callback_target_emi, ompt_callback_target_data_op_emi,
                                 ompt_callback_target_submit_emi};
  for (int i = 0; i < 3; i++)
    CHECK(set_trace_ompt(getenv("TOOL_NULLS") ? NULL : device, true, is_emi ? emi_events[i] : 0) ==
          ompt_set_always);
  CHECK(get_device_num_procs(device) >= 0);
  CHECK(set_trace_ompt(device, true, ompt_callback_parallel_begin) == ompt_set_never);
  CHECK(start_trace(device, lend_buffer, read_buffer));
}

static void on_device_finalize(int number) {
  devices[number].is_finalized = true;
  printf("callback finalize\n");
}

static void on_load(int device, const char *file, int64_t offset, void *in_file, size_t size,
                    void *on_host, void *on_device, uint64_t module) {
  printf("callback load size=%zu\n", size);
}

static void on_parallel(ompt_data_t *task, const ompt_frame_t *frame, ompt_data_t *parallel,
                        unsigned threads, int flags, const void *call_site) {
  printf("callback parallel threads=%u\n", threads);
}

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                      ompt_data_t *task, ompt_id_t region, const void *call_site) {
  /* The call site must be the program's. */
  Dl_info caller;
  CHECK(!dladdr(call_site, &caller) || !strstr(caller.dli_fname, "liboffload"));
  printf("callback target kind=%d endpoint=%d region=%" PRIu64 "\n", kind, endpoint, region);
  if (endpoint == ompt_scope_end)
    control_trace(device);
}

static void on_data_op(ompt_id_t region, ompt_id_t id, ompt_target_data_op_t type, void *from,
                       int from_device, void *to, int to_device, size_t size,
                       const void *call_site) {
  printf("callback %s size=%zu from=%d to=%d region=%" PRIu64 "\n", name_of(type), size,
         from_device, to_device, region);
}

static void on_submit(ompt_id_t region, ompt_id_t id, unsigned teams) {
  printf("callback kernel teams=%u region=%" PRIu64 "\n", teams, region);
}

static void on_target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                          ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *region,
                          const void *call_site) {
  regions_open += endpoint == ompt_scope_begin ? 1 : -1;
  if (endpoint == ompt_scope_begin)
    region->value = next_id++;
  on_target(kind, endpoint, device, task, region->value, call_site);
}

static void on_data_op_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target_task,
                           ompt_data_t *region, ompt_id_t *id, ompt_target_data_op_t type,
                           void *from, int from_device, void *to, int to_device, size_t size,
                           const void *call_site) {
  if (endpoint == ompt_scope_begin)
    *id = next_id++;
  /* As Score-P does. */
  if (endpoint == ompt_scope_begin && regions_open == 0)
    region->value = next_id++;
  CHECK(*id >= FIRST_ID);
  on_data_op(region->value, *id, type, from, from_device, to, to_device, size, call_site);
}

static void on_submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *region, ompt_id_t *id,
                          unsigned teams) {
  if (endpoint == ompt_scope_begin)
    *id = next_id++;
  CHECK(*id >= FIRST_ID);
  on_submit(region->value, *id, teams);
}

static int initialize(ompt_function_lookup_t lookup, int initial_device, ompt_data_t *data) {
  const ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
#define SET(event, function)                                                                       \
  CHECK(set(ompt_callback_##event, (ompt_callback_t)(function)) > ompt_set_never)
  SET(device_initialize, on_device_initialize);
  SET(device_finalize, on_device_finalize);
  SET(device_load, on_load);
  SET(parallel_begin, on_parallel);
  is_emi = getenv("TOOL_EMI");
  if (is_emi) {
    SET(target_emi, on_target_emi);
    SET(target_data_op_emi, on_data_op_emi);
    SET(target_submit_emi, on_submit_emi);
  } else {
    SET(target, on_target);
    SET(target_data_op, on_data_op);
    SET(target_submit, on_submit);
  }
  return !getenv("TOOL_DECLINE");
}

static void finalize(ompt_data_t *data) { printf("finalized with %d buffers out\n", buffers_out); }

ompt_start_tool_result_t *ompt_start_tool(unsigned omp_version, const char *runtime_version) {
  static ompt_start_tool_result_t tool = {.initialize = initialize, .finalize = finalize};
  return &tool;
}

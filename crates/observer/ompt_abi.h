/* The part of the OpenMP 5.2 tool interface that we use, so that building needs no omp-tools.h.
 * A test holds it against the real header. */

#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum {
  EVENT_TARGET = 8,
  EVENT_DATA_OP = 9,
  EVENT_SUBMIT = 10,
  EVENT_DEVICE_INITIALIZE = 12,
  EVENT_DEVICE_FINALIZE = 13,
  EVENT_DEVICE_LOAD = 14,
  EVENT_TARGET_EMI = 33,
  EVENT_DATA_OP_EMI = 34,
  EVENT_SUBMIT_EMI = 35,
} event_t;

/* Above every event's number, and small enough for a set of them to be one word. */
enum { EVENT_LIMIT = 64 };

typedef enum { SET_ERROR = 0, SET_NEVER = 1, SET_ALWAYS = 5 } set_result_t;
typedef enum { SCOPE_BEGIN = 1, SCOPE_END = 2, SCOPE_BEGIN_END = 3 } endpoint_t;
typedef enum { RECORD_OMPT = 1, RECORD_INVALID = 3 } record_type_t;

typedef enum {
  DATA_ALLOC = 1,
  DATA_TO_DEVICE = 2,
  DATA_FROM_DEVICE = 3,
  DATA_DELETE = 4,
  DATA_ASYNC = 16, /* added to one of the others */
} data_op_t;

typedef union {
  uint64_t value;
  void *pointer;
} tool_data_t;

typedef void (*function_t)(void);
typedef function_t (*lookup_t)(const char *name);
typedef set_result_t (*set_callback_t)(event_t event, function_t callback);
typedef int (*get_callback_t)(event_t event, function_t *callback);

typedef struct {
  int (*initialize)(lookup_t lookup, int initial_device, tool_data_t *data);
  void (*finalize)(tool_data_t *data);
  tool_data_t data;
} tool_t;

typedef tool_t *start_tool_t(unsigned omp_version, const char *runtime_version);

/* Callbacks. */

typedef void on_device_initialize_t(int number, const char *type, void *device, lookup_t lookup,
                                    const char *documentation);
typedef void on_device_finalize_t(int number);
typedef void on_device_load_t(int number, const char *file, int64_t offset, void *address_in_file,
                              size_t size, void *host_address, void *device_address,
                              uint64_t module);
typedef void on_target_t(int kind, endpoint_t endpoint, int device, tool_data_t *task,
                         uint64_t region_id, const void *call_site);
typedef void on_target_emi_t(int kind, endpoint_t endpoint, int device, tool_data_t *task,
                             tool_data_t *target_task, tool_data_t *region, const void *call_site);
typedef void on_data_op_t(uint64_t region_id, uint64_t id, data_op_t type, void *from,
                          int from_device, void *to, int to_device, size_t size,
                          const void *call_site);
typedef void on_data_op_emi_t(endpoint_t endpoint, tool_data_t *target_task, tool_data_t *region,
                              uint64_t *id, data_op_t type, void *from, int from_device, void *to,
                              int to_device, size_t size, const void *call_site);
typedef void on_submit_t(uint64_t region_id, uint64_t id, unsigned teams);
typedef void on_submit_emi_t(endpoint_t endpoint, tool_data_t *region, uint64_t *id,
                             unsigned teams);
typedef void on_buffer_request_t(int device, void **buffer, size_t *size);
typedef void on_buffer_complete_t(int device, void *buffer, size_t size, uint64_t first_cursor,
                                  int is_given_back);

/* Trace records. */

typedef struct {
  int kind;
  endpoint_t endpoint;
  int device;
  uint64_t task_id, region_id;
  const void *call_site;
} target_record_t;

typedef struct {
  uint64_t id;
  data_op_t type;
  void *from;
  int from_device;
  void *to;
  int to_device;
  size_t size;
  uint64_t end_time;
  const void *call_site;
} data_op_record_t;

typedef struct {
  uint64_t id;
  unsigned requested_teams, granted_teams;
  uint64_t end_time;
} kernel_record_t;

typedef struct {
  event_t event;
  uint64_t time, thread, region_id;
  union {
    target_record_t target;
    data_op_record_t data_op;
    kernel_record_t kernel;
  };
} trace_record_t;

/* A stream is an in-order command queue, and an event is the marker that it last put in one. */

#include "opencl.h"

struct stream {
  cl_command_queue queue;
  /* OpenCL cannot say whether a queue is idle, only whether a command is over. */
  cl_event last;
};

typedef struct {
  cl_event marker;
  /* The command before the marker, whose own times are truer than those of markers around it. */
  cl_event command;
} event_t;

/* Guards each `cl_event` above, which one thread may replace while another reads it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void release(cl_event command) {
  if (command)
    clReleaseEvent(command);
}

static void replace(cl_event *place, cl_event command) {
  pthread_mutex_lock(&lock);
  cl_event old = *place;
  *place = command;
  pthread_mutex_unlock(&lock);
  release(old);
}

/* The caller releases it. */
static cl_event borrow(const cl_event *place) {
  pthread_mutex_lock(&lock);
  cl_event command = *place;
  if (command)
    clRetainEvent(command);
  pthread_mutex_unlock(&lock);
  return command;
}

static offload_status_t is_over(const cl_event *place, bool *is_done) {
  cl_event command = borrow(place);
  cl_int state = CL_COMPLETE;
  const offload_status_t status =
      command ? CALL(clGetEventInfo, command, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state,
                     &state, NULL)
              : OFFLOAD_OK;
  release(command);
  /* A failed command's state is its negative error code. */
  *is_done = state <= CL_COMPLETE;
  return status;
}

static offload_status_t give(void **out, void *made) {
  *out = made;
  return made ? OFFLOAD_OK : fail(OFFLOAD_ERROR_OUT_OF_MEMORY, "calloc failed");
}

cl_command_queue queue_of(stream_t *stream) { return stream->queue; }

offload_status_t submit(stream_t *stream, cl_event command) {
  replace(&stream->last, command);
  /* The command is queued whatever this says, so a failure is left for the next wait to find. */
  clFlush(stream->queue);
  return OFFLOAD_OK;
}

static offload_status_t stream_create(void *device, void **stream) {
  const device_t *own = device;
  const cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
  stream_t *made = calloc(1, sizeof *made);
  if (!made)
    return give(stream, NULL);
  cl_int code;
  made->queue = clCreateCommandQueueWithProperties(own->context, own->id, timed, &code);
  if (code == CL_SUCCESS)
    return give(stream, made);
  free(made);
  return check("clCreateCommandQueueWithProperties", code);
}

static offload_status_t stream_destroy(void *device, void *stream) {
  stream_t *own = stream;
  release(own->last);
  const offload_status_t status = CALL(clReleaseCommandQueue, own->queue);
  free(own);
  return status;
}

static offload_status_t stream_synchronize(void *device, void *stream) {
  return CALL(clFinish, queue_of(stream));
}

static offload_status_t stream_query(void *device, void *stream, bool *is_done) {
  return is_over(&((stream_t *)stream)->last, is_done);
}

static offload_status_t hold_until(stream_t *stream, cl_event command) {
  cl_event barrier;
  return CALL(clEnqueueBarrierWithWaitList, stream->queue, 1, &command, &barrier)
             ?: submit(stream, barrier);
}

static offload_status_t stream_wait(void *device, void *stream, void *event) {
  cl_event marker = borrow(&((event_t *)event)->marker);
  const offload_status_t status = marker ? hold_until(stream, marker) : OFFLOAD_OK;
  release(marker);
  return status;
}

/* A host function runs when a marker is reached, and later work waits for a user event. */

typedef struct {
  void (*function)(void *);
  void *argument;
  cl_event has_run;
} call_t;

static void *run_call(void *argument) {
  const call_t call = *(call_t *)argument;
  free(argument);
  call.function(call.argument);
  clSetUserEventStatus(call.has_run, CL_COMPLETE);
  release(call.has_run);
  return NULL;
}

/* A callback should return promptly, and a host function may block for as long as it likes. */
static void CL_CALLBACK start_call(cl_event marker, cl_int state, void *call) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, run_call, call) == 0)
    pthread_detach(thread);
  else
    run_call(call);
}

static offload_status_t stream_call(void *device, void *stream, void (*function)(void *),
                                    void *argument) {
  call_t *call = malloc(sizeof *call);
  if (!call)
    return fail(OFFLOAD_ERROR_OUT_OF_MEMORY, "malloc failed");
  cl_int code;
  cl_event marker = NULL, has_run = clCreateUserEvent(((device_t *)device)->context, &code);
  *call = (call_t){function, argument, has_run};
  const offload_status_t status =
      check("clCreateUserEvent", code)
          ?: CALL(clEnqueueMarkerWithWaitList, queue_of(stream), 0, NULL, &marker)
          ?: hold_until(stream, has_run)
          ?: CALL(clSetEventCallback, marker, CL_COMPLETE, start_call, call);
  release(marker);
  if (status != OFFLOAD_OK) {
    clSetUserEventStatus(has_run, CL_COMPLETE);
    release(has_run);
    free(call);
  }
  return status; // NOLINT(clang-analyzer-unix.Malloc): the callback has `call`
}

static offload_status_t event_create(void *device, bool is_timed, void **event) {
  return give(event, calloc(1, sizeof(event_t)));
}

static offload_status_t event_destroy(void *device, void *event) {
  release(((event_t *)event)->marker);
  release(((event_t *)event)->command);
  free(event);
  return OFFLOAD_OK;
}

static offload_status_t event_record(void *device, void *event, void *stream) {
  cl_event marker;
  const offload_status_t status =
      CALL(clEnqueueMarkerWithWaitList, queue_of(stream), 0, NULL, &marker);
  if (status == OFFLOAD_OK) {
    replace(&((event_t *)event)->marker, marker);
    replace(&((event_t *)event)->command, borrow(&((stream_t *)stream)->last));
    clFlush(queue_of(stream));
  }
  return status;
}

static offload_status_t event_synchronize(void *device, void *event) {
  cl_event marker = borrow(&((event_t *)event)->marker);
  const offload_status_t status = marker ? CALL(clWaitForEvents, 1, &marker) : OFFLOAD_OK;
  release(marker);
  return status;
}

static offload_status_t event_query(void *device, void *event, bool *is_done) {
  return is_over(&((event_t *)event)->marker, is_done);
}

static offload_status_t time_of(const cl_event *place, cl_profiling_info moment, cl_ulong *ns) {
  cl_event command = borrow(place);
  const offload_status_t status =
      CALL(clGetEventProfilingInfo, command, moment, sizeof *ns, ns, NULL);
  release(command);
  return status;
}

static offload_status_t event_elapsed(void *device, void *start, void *end, double *ns) {
  cl_ulong from = 0, to = 0;
  const offload_status_t status =
      time_of(&((event_t *)start)->marker, CL_PROFILING_COMMAND_END, &from)
          ?: time_of(&((event_t *)end)->marker, CL_PROFILING_COMMAND_END, &to);
  *ns = (double)(int64_t)(to - from);
  return status;
}

static offload_status_t event_timestamps(void *device, void *event, uint64_t *start_ns,
                                         uint64_t *end_ns) {
  const event_t *own = event;
  if (!own->command)
    return time_of(&own->marker, CL_PROFILING_COMMAND_END, start_ns)
               ?: time_of(&own->marker, CL_PROFILING_COMMAND_END, end_ns);
  return time_of(&own->command, CL_PROFILING_COMMAND_START, start_ns)
             ?: time_of(&own->command, CL_PROFILING_COMMAND_END, end_ns);
}

void add_streams(offload_backend_t *table) {
  table->stream_create = stream_create;
  table->stream_destroy = stream_destroy;
  table->stream_synchronize = stream_synchronize;
  table->stream_query = stream_query;
  table->stream_wait = stream_wait;
  table->stream_call = stream_call;
  table->event_create = event_create;
  table->event_destroy = event_destroy;
  table->event_record = event_record;
  table->event_synchronize = event_synchronize;
  table->event_query = event_query;
  table->event_elapsed = event_elapsed;
  table->event_timestamps = event_timestamps;
}

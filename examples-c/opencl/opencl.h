/* What the files of the OpenCL backend share. */

#pragma once

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <offload.h>

#include <pthread.h>
#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

typedef struct {
  cl_device_id id;
  /* All devices have the same, so that they can use each other's memory and events. */
  cl_context context;
  cl_device_svm_capabilities svm;
  char name[256];
} device_t;

typedef struct stream stream_t;

/* Each keeps the reason for `last_error`, and gives the status. */
offload_status_t fail(offload_status_t status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
offload_status_t check(const char *function, cl_int code);
#define CALL(function, ...) check(#function, function(__VA_ARGS__))

cl_command_queue queue_of(stream_t *stream);
/* Takes the event of a command that has just been queued, and sets the queue going. */
offload_status_t submit(stream_t *stream, cl_event command);
/* Queues a command that waits for nothing but the stream's earlier work. */
#define ENQUEUE(function, stream, ...)                                                             \
  ({                                                                                               \
    cl_event command;                                                                              \
    CALL(function, queue_of(stream), __VA_ARGS__, 0, NULL, &command) ?: submit(stream, command);   \
  })

void add_streams(offload_backend_t *table);
void add_memory(offload_backend_t *table);
void add_kernels(offload_backend_t *table);

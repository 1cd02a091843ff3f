/* A backend over OpenCL 2.0, for the devices of the first platform that has shared virtual memory.
 * This file has the devices, the errors and the table. To try it:
 *     offload check --backend libexample_opencl.so
 *     OFFLOAD_BACKEND_LIBRARIES=libexample_opencl.so offload trace -- ./app */

#include "opencl.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64 };

static _Thread_local char why[1024];

offload_status_t fail(offload_status_t status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(why, sizeof why, format, arguments);
  va_end(arguments);
  return status;
}

static offload_status_t status_of(cl_int code) {
  switch (code) {
  case CL_MEM_OBJECT_ALLOCATION_FAILURE:
  case CL_OUT_OF_HOST_MEMORY:
    return OFFLOAD_ERROR_OUT_OF_MEMORY;
  case CL_INVALID_KERNEL_NAME:
    return OFFLOAD_ERROR_NOT_FOUND;
  case CL_INVALID_ARG_INDEX:
  case CL_INVALID_ARG_SIZE:
  case CL_INVALID_WORK_GROUP_SIZE:
    return OFFLOAD_ERROR_INVALID_ARGUMENT;
  default:
    return OFFLOAD_ERROR_DRIVER;
  }
}

offload_status_t check(const char *function, cl_int code) {
  return code == CL_SUCCESS ? OFFLOAD_OK : fail(status_of(code), "%s gave %d", function, code);
}

static const char *last_error(void *user) { return why; }

static device_t devices[MAX_DEVICES];
static cl_device_id ids[MAX_DEVICES];
static cl_uint device_count;

#define READ(device, key, value)                                                                   \
  CALL(clGetDeviceInfo, (device)->id, key, sizeof(value), &(value), NULL)

static void find_devices_of(cl_platform_id platform) {
  cl_device_id found[MAX_DEVICES];
  cl_uint count = 0;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, found, &count);
  for (cl_uint i = 0; i < count && i < MAX_DEVICES; i++) {
    device_t device = {.id = found[i]};
    /* Without it a block has no address, and cannot be given out as a pointer. */
    if (!READ(&device, CL_DEVICE_SVM_CAPABILITIES, device.svm) && device.svm != 0 &&
        !READ(&device, CL_DEVICE_NAME, device.name)) {
      ids[device_count] = device.id;
      devices[device_count++] = device;
    }
  }
}

static offload_status_t device_info(void *user, uint32_t ordinal, offload_device_info_t *info) {
  const device_t *device = &devices[ordinal];
  size_t sides[3] = {0}, threads = 0;
  cl_ulong local_memory = 0;
  const offload_status_t status =
      READ(device, CL_DEVICE_GLOBAL_MEM_SIZE, info->total_memory)
          ?: READ(device, CL_DEVICE_MAX_COMPUTE_UNITS, info->compute_units)
          ?: READ(device, CL_DEVICE_LOCAL_MEM_SIZE, local_memory)
          ?: READ(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, threads)
          ?: READ(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sides);
  info->name = device->name;
  /* Its last part tells `offload check` to give its kernels as OpenCL C. */
  info->triple = "spir64-unknown-unknown-opencl";
  info->max_shared_memory = local_memory;
  info->max_threads_per_block = (uint32_t)threads;
  for (int i = 0; i < 3; i++)
    info->max_block[i] = (uint32_t)sides[i];
  return status;
}

static pthread_mutex_t context_lock = PTHREAD_MUTEX_INITIALIZER;
static cl_context context;
static int open_devices;

static offload_status_t device_open(void *user, uint32_t ordinal, void **device) {
  cl_int code = CL_SUCCESS;
  pthread_mutex_lock(&context_lock);
  if (open_devices == 0)
    context = clCreateContext(NULL, device_count, ids, NULL, NULL, &code);
  open_devices += code == CL_SUCCESS;
  devices[ordinal].context = context;
  pthread_mutex_unlock(&context_lock);
  *device = &devices[ordinal];
  return check("clCreateContext", code);
}

static offload_status_t device_close(void *device) {
  pthread_mutex_lock(&context_lock);
  const offload_status_t status = --open_devices ? OFFLOAD_OK : CALL(clReleaseContext, context);
  pthread_mutex_unlock(&context_lock);
  return status;
}

static offload_status_t device_property(void *device, uint32_t key, uint64_t *value) {
  if (key != OFFLOAD_PROPERTY_CLOCK_RATE)
    return fail(OFFLOAD_ERROR_UNSUPPORTED, "OpenCL does not say");
  cl_uint megahertz = 0;
  const offload_status_t status =
      READ((device_t *)device, CL_DEVICE_MAX_CLOCK_FREQUENCY, megahertz);
  *value = megahertz * UINT64_C(1000000);
  return status;
}

static offload_backend_t table = {
    .struct_size = sizeof table,
    .name = "opencl",
    .last_error = last_error,
    .device_info = device_info,
    .device_open = device_open,
    .device_close = device_close,
    .device_property = device_property,
};

static void fill_table(void) {
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint count = 0;
  clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
  for (cl_uint i = 0; i < count && i < MAX_PLATFORMS && device_count == 0; i++)
    find_devices_of(platforms[i]);
  table.device_count = device_count;
  table.reason = count ? "no OpenCL device has shared virtual memory" : "no OpenCL platform";
  add_streams(&table);
  add_memory(&table);
  add_kernels(&table);
}

const offload_backend_t *offload_backend_table(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_table);
  return &table;
}

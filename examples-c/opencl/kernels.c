/* An image is OpenCL C, which `offload pack` has labelled with the device's triple. A launch's
 * dynamic shared memory goes to a kernel's last parameter, if that is a `local` pointer. */

#include "opencl.h"

typedef struct kernel {
  struct kernel *next;
  cl_kernel handle;
  /* A kernel holds its arguments, so one thread at a time may set them and launch it. */
  pthread_mutex_t lock;
  cl_uint parameter_count;
  cl_kernel_arg_address_qualifier spaces[];
} kernel_t;

typedef struct {
  cl_program program;
  pthread_mutex_t lock;
  kernel_t *kernels;
} module_t;

static offload_status_t build(const device_t *device, cl_program program) {
  const cl_int code = clBuildProgram(program, 1, &device->id, "-cl-kernel-arg-info", NULL, NULL);
  if (code != CL_BUILD_PROGRAM_FAILURE)
    return check("clBuildProgram", code);
  size_t size = 0;
  clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = calloc(size + 1, 1);
  clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  fail(OFFLOAD_ERROR_INVALID_BINARY, "it does not compile: %s", log ?: "");
  free(log);
  return OFFLOAD_ERROR_INVALID_BINARY;
}

static offload_status_t module_unload(void *device, void *module) {
  module_t *own = module;
  for (kernel_t *kernel; (kernel = own->kernels); free(kernel)) {
    own->kernels = kernel->next;
    clReleaseKernel(kernel->handle);
  }
  if (own->program)
    clReleaseProgram(own->program);
  free(own);
  return OFFLOAD_OK;
}

static offload_status_t module_load(void *device, const void *image, size_t size, uint32_t kind,
                                    void **module) {
  if (kind != OFFLOAD_IMAGE_UNKNOWN)
    return fail(OFFLOAD_ERROR_INVALID_BINARY, "the image is compiled code, and not OpenCL C");
  /* To OpenCL a length of 0 means that the text ends with a NUL. */
  if (size == 0)
    return fail(OFFLOAD_ERROR_INVALID_BINARY, "the image is empty");
  module_t *own = malloc(sizeof *own);
  if (!own)
    return fail(OFFLOAD_ERROR_OUT_OF_MEMORY, "malloc failed");
  cl_int code;
  const char *text = image;
  cl_program program =
      clCreateProgramWithSource(((device_t *)device)->context, 1, &text, &size, &code);
  *own = (module_t){.program = program, .lock = PTHREAD_MUTEX_INITIALIZER};
  const offload_status_t status =
      check("clCreateProgramWithSource", code) ?: build(device, program);
  if (status == OFFLOAD_OK)
    *module = own;
  else
    module_unload(device, own);
  return status;
}

static offload_status_t describe(cl_kernel handle, kernel_t **kernel) {
  cl_uint count = 0;
  offload_status_t status =
      CALL(clGetKernelInfo, handle, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
  kernel_t *own = malloc(sizeof *own + count * sizeof *own->spaces);
  if (!own)
    return fail(OFFLOAD_ERROR_OUT_OF_MEMORY, "malloc failed");
  *own = (kernel_t){.handle = handle, .lock = PTHREAD_MUTEX_INITIALIZER, .parameter_count = count};
  for (cl_uint i = 0; i < count && status == OFFLOAD_OK; i++)
    status = CALL(clGetKernelArgInfo, handle, i, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                  sizeof *own->spaces, &own->spaces[i], NULL);
  if (status == OFFLOAD_OK)
    *kernel = own;
  else
    free(own);
  return status;
}

static offload_status_t module_kernel(void *device, void *module, const char *name, void **kernel) {
  module_t *own = module;
  kernel_t *found = NULL;
  cl_int code;
  cl_kernel handle = clCreateKernel(own->program, name, &code);
  const offload_status_t status = check("clCreateKernel", code) ?: describe(handle, &found);
  if (found) {
    pthread_mutex_lock(&own->lock);
    found->next = own->kernels;
    *kernel = own->kernels = found;
    pthread_mutex_unlock(&own->lock);
  } else if (handle) {
    clReleaseKernel(handle);
  }
  return status;
}

static offload_status_t kernel_info(void *device, void *kernel, offload_kernel_info_t *info) {
  size_t most = 0;
  const offload_status_t status =
      CALL(clGetKernelWorkGroupInfo, ((kernel_t *)kernel)->handle, ((device_t *)device)->id,
           CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
  info->max_threads_per_block = (uint32_t)most;
  return status;
}

static offload_status_t module_global(void *device, void *module, const char *name, void **address,
                                      size_t *size) {
  return fail(OFFLOAD_ERROR_UNSUPPORTED, "OpenCL gives no variable's address");
}

static offload_status_t set_arguments(const kernel_t *kernel, const offload_launch_t *launch) {
  cl_uint count = kernel->parameter_count;
  offload_status_t status = OFFLOAD_OK;
  if (count > 0 && kernel->spaces[count - 1] == CL_KERNEL_ARG_ADDRESS_LOCAL)
    status = CALL(clSetKernelArg, kernel->handle, --count, launch->shared_memory ?: 1, NULL);
  if (launch->argument_count != count)
    return fail(OFFLOAD_ERROR_INVALID_ARGUMENT, "the kernel takes %u arguments", count);
  for (cl_uint i = 0; i < count && status == OFFLOAD_OK; i++) {
    const size_t size = launch->argument_sizes ? launch->argument_sizes[i] : sizeof(void *);
    if (kernel->spaces[i] == CL_KERNEL_ARG_ADDRESS_PRIVATE)
      status = CALL(clSetKernelArg, kernel->handle, i, size, launch->arguments[i]);
    else if (size == sizeof(void *))
      status = CALL(clSetKernelArgSVMPointer, kernel->handle, i, *(void **)launch->arguments[i]);
    else
      status = fail(OFFLOAD_ERROR_INVALID_ARGUMENT, "argument %u is a pointer", i);
  }
  return status;
}

static offload_status_t kernel_launch(void *device, void *stream, void *kernel,
                                      const offload_launch_t *launch) {
  kernel_t *own = kernel;
  size_t all[3], group[3];
  for (int i = 0; i < 3; i++) {
    group[i] = launch->block[i];
    all[i] = group[i] * launch->grid[i];
  }
  pthread_mutex_lock(&own->lock);
  const offload_status_t status =
      set_arguments(own, launch)
          ?: ENQUEUE(clEnqueueNDRangeKernel, stream, own->handle, 3, NULL, all, group);
  pthread_mutex_unlock(&own->lock);
  return status;
}

void add_kernels(offload_backend_t *table) {
  table->kernel_info = kernel_info;
  table->module_load_kind = module_load;
  table->module_unload = module_unload;
  table->module_kernel = module_kernel;
  table->module_global = module_global;
  table->kernel_launch = kernel_launch;
}

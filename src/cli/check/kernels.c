/* The kernels of `offload check`, as HIP for AMD GPUs, as OpenCL C, or as C for a host. kernels.ptx
 * has the same for NVIDIA. On a host each is called once, with pointer-sized integers for its
 * scalars. */

#if defined(__HIP__)
#define KERNEL extern "C" __attribute__((global)) void
#define VARIABLE __attribute__((device))
#define POINTER(type) type *
#define SCALAR(type) type
#define THREAD __builtin_amdgcn_workitem_id_x()
#define THREADS __builtin_amdgcn_workgroup_size_x()
#elif defined(__OPENCL_VERSION__)
#define KERNEL kernel void
#define POINTER(type) global type *
#define SCALAR(type) type
#else
#define KERNEL void
#define VARIABLE
#define POINTER(type) type *
#define SCALAR(type) unsigned long
#endif

#ifdef VARIABLE
VARIABLE unsigned counter = 7;

KERNEL count(void) { counter++; }
#else
KERNEL count(void) {}
#endif

KERNEL widen(POINTER(unsigned long) out, SCALAR(unsigned char) a, SCALAR(unsigned short) b,
             SCALAR(unsigned) c, unsigned long d) {
  out[0] = a;
  out[1] = b;
  out[2] = c;
  out[3] = d;
}

#if defined(__HIP__)

KERNEL saxpy(unsigned length, float a, const float *x, float *y) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * THREADS + THREAD;
  if (i < length)
    y[i] += a * x[i];
}

KERNEL geometry(unsigned *out) {
  out[0] = __builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x();
  out[1] = __builtin_amdgcn_grid_size_y() / __builtin_amdgcn_workgroup_size_y();
  out[2] = __builtin_amdgcn_grid_size_z() / __builtin_amdgcn_workgroup_size_z();
  out[3] = __builtin_amdgcn_workgroup_size_x();
  out[4] = __builtin_amdgcn_workgroup_size_y();
  out[5] = __builtin_amdgcn_workgroup_size_z();
}

KERNEL reverse(unsigned char *data, unsigned size) {
  extern __attribute__((shared)) unsigned char staged[];
  for (unsigned i = THREAD; i < size; i += THREADS)
    staged[size - 1 - i] = data[i];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  for (unsigned i = THREAD; i < size; i += THREADS)
    data[i] = staged[i];
}

#elif defined(__OPENCL_VERSION__)

KERNEL saxpy(unsigned length, float a, global const float *x, global float *y) {
  size_t i = get_global_id(0);
  if (i < length)
    y[i] += a * x[i];
}

KERNEL geometry(global unsigned *out) {
  for (unsigned side = 0; side < 3; side++) {
    out[side] = get_num_groups(side);
    out[3 + side] = get_local_size(side);
  }
}

/* The launch's dynamic shared memory is the last parameter. */
KERNEL reverse(global unsigned char *data, unsigned size, local unsigned char *staged) {
  for (unsigned i = get_local_id(0); i < size; i += get_local_size(0))
    staged[size - 1 - i] = data[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (unsigned i = get_local_id(0); i < size; i += get_local_size(0))
    data[i] = staged[i];
}

#else

KERNEL saxpy(unsigned long length, unsigned long a_bits, const float *x, float *y) {
  float a;
  __builtin_memcpy(&a, &a_bits, sizeof a);
  for (unsigned long i = 0; i < length; i++)
    y[i] += a * x[i];
}

KERNEL reverse(unsigned char *data, unsigned long size) {
  for (unsigned long i = 0; i < size / 2; i++) {
    const unsigned char first = data[i];
    data[i] = data[size - 1 - i];
    data[size - 1 - i] = first;
  }
}

#endif

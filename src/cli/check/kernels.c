/* The kernels of `offload check`, as HIP for AMD GPUs or as C for a host. kernels.ptx has the same
 * for NVIDIA. On a host each is called once, with pointer-sized integers for its scalars. */

#ifdef __HIP__
#define KERNEL extern "C" __attribute__((global)) void
#define GLOBAL __attribute__((device))
#define SCALAR(type) type
#define THREAD __builtin_amdgcn_workitem_id_x()
#define THREADS __builtin_amdgcn_workgroup_size_x()
#else
#define KERNEL void
#define GLOBAL
#define SCALAR(type) unsigned long
#endif

GLOBAL unsigned counter = 7;

KERNEL count(void) { counter++; }

KERNEL widen(unsigned long *out, SCALAR(unsigned char) a, SCALAR(unsigned short) b,
             SCALAR(unsigned) c, unsigned long d) {
  out[0] = a;
  out[1] = b;
  out[2] = c;
  out[3] = d;
}

#ifdef __HIP__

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

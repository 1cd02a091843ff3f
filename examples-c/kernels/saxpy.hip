// SAXPY for AMD GPUs. It uses the compiler's builtins, so that it needs no ROCm to build.

extern "C" __attribute__((global)) void saxpy(unsigned count, float a, const float *x, float *y) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
               __builtin_amdgcn_workitem_id_x();
  if (i < count)
    y[i] += a * x[i];
}

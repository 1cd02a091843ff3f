/* An OpenMP program, whose target region openmp_image.c finds and runs. */

static void saxpy(long length, float a, const float *x, float *y) {
#pragma omp target is_device_ptr(x, y)
  for (long i = 0; i < length; i++)
    y[i] += a * x[i];
}

int main(int argc, char **argv) {
  saxpy(argc - 1, (float)argc, (float *)argv, (float *)argv);
  return 0;
}

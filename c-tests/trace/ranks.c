/* An MPI program whose rank N reports a kernel of N + 1 milliseconds. The ranks take turns. */

#include <offload.h>

#include <mpi.h>

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  offload_record_t kernel = {
      .struct_size = sizeof kernel, .kind = OFFLOAD_KIND_KERNEL, .name = "step"};
  int failed = profiler_device_add("made-up device", &kernel.device);
  for (int turn = 0; turn < ranks; turn++) {
    if (turn == rank) {
      kernel.start_ns = profiler_now();
      kernel.end_ns = kernel.start_ns + (uint64_t)(rank + 1) * 1000000;
      while (profiler_now() < kernel.end_ns)
        continue;
      failed |= profiler_report(&kernel);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
  return failed != 0;
}

/* One thread reads past a section while another is stepped through the same page. */

// ON: ours 22
// RUN: build
// RUN: grep -qw ospke /proc/cpuinfo || { echo "no protection keys: one thread" >&2 && export OMP_THREAD_LIMIT=1; }
// RUN: for round in {1..20}; do
// RUN:   sanitize -- ./threads
// RUN:   expect 1 '^offload: error: out_of_bounds: a kernel reads element 199 '
// RUN: done

int main(void) {
  static int data[200], copy[200];
  volatile int *part = data;
#pragma omp target parallel for num_threads(2) map(to : part[0 : 199]) map(from : copy)
  for (int i = 0; i < 200; i++)
    copy[i] = part[i];
  return 0;
}

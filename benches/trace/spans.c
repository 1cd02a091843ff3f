/* What a span costs a plugin under OFFLOAD_TRACE, in nanoseconds.
 *
 * Usage: spans bursts     the thread's own time, with the writer running beside it
 *        spans sustained  the time until the spans are in the file, with no pause */

#include "thread_time.h"

#include <offload.h>

#include <stdio.h>
#include <string.h>

/* A burst fills about half of the default buffer. */
enum { BURST = 80000, BURSTS = 6 };

static int32_t device;

static void make_spans(int count) {
  for (int i = 0; i < count; i++) {
    offload_record_t record = {.struct_size = sizeof record,
                               .kind = OFFLOAD_KIND_KERNEL,
                               .device = device,
                               .name = "saxpy"};
    profiler_begin(&record);
    profiler_end(&record);
  }
}

static double in_bursts(void) {
  /* The buffer is allocated once, however long the program runs. */
  make_spans(BURST);
  profiler_flush(0);
  double total = 0;
  for (int burst = 0; burst < BURSTS; burst++) {
    const double start = thread_time();
    make_spans(BURST);
    total += thread_time() - start;
    profiler_flush(0);
  }
  return total / (BURST * BURSTS);
}

static double sustained(void) {
  const uint64_t start = profiler_now();
  make_spans(BURST * BURSTS);
  profiler_flush(0);
  return (double)(profiler_now() - start) / (BURST * BURSTS);
}

int main(int argc, char **argv) {
  if (argc != 2 || profiler_device_add("bench", &device) || !profiler_wanted(OFFLOAD_KIND_KERNEL)) {
    fprintf(stderr, "usage: OFFLOAD_TRACE=FILE spans bursts|sustained\n");
    return 2;
  }
  printf("%.1f\n", strcmp(argv[1], "bursts") == 0 ? in_bursts() : sustained());
  return 0;
}

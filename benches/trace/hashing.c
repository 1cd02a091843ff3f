/* What OFFLOAD_TRACE_HASH adds to a copy, beside a memcpy of its bytes, in nanoseconds.
 *
 * Usage: hashing hash|memcpy BYTES   Either way, the source was last touched by such a copy.
 * Every other record is not hashed, which shows what a record costs in any case. */

#include <offload.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TOTAL_BYTES = 256 << 20 };

int main(int argc, char **argv) {
  int32_t device;
  const size_t size = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
  if (size == 0 || size > TOTAL_BYTES || profiler_device_add("bench", &device) ||
      !profiler_wanted(OFFLOAD_KIND_TRANSFER)) {
    fprintf(stderr, "usage: OFFLOAD_TRACE=FILE OFFLOAD_TRACE_HASH=1 hashing hash|memcpy BYTES\n");
    return 2;
  }
  char *const from = malloc(2 * size);
  if (!from)
    return 1;
  memset(from, 1, 2 * size);
  const bool hashes = strcmp(argv[1], "hash") == 0;
  const size_t count = TOTAL_BYTES / size;
  double total = 0;
  for (size_t i = 0; i < 2 * count; i++) {
    const bool is_readable = i % 2 == 1;
    const offload_record_t record = {.struct_size = sizeof record,
                                     .kind = OFFLOAD_KIND_TRANSFER,
                                     .flags = is_readable ? OFFLOAD_RECORD_READABLE : 0,
                                     .device = device,
                                     .address = from + size,
                                     .source = from,
                                     .size = size,
                                     .direction = OFFLOAD_COPY_TO_DEVICE};
    const uint64_t start = profiler_now();
    memcpy(from + size, from, size);
    const uint64_t copied = profiler_now();
    profiler_report(&record);
    const double reporting = (double)(profiler_now() - copied);
    if (hashes)
      total += is_readable ? reporting : -reporting;
    else if (is_readable)
      total += (double)(copied - start);
  }
  printf("%.1f\n", total / (double)count);
  free(from);
  return 0;
}

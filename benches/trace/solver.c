/* Reports the work of a wasteful solver, as a trace for `offload report` to be timed on. Each step
 * has a range, a block that is sent, fetched and freed, a scalar, a kernel, and a block that leaks.
 *
 * Usage: solver RECORDS */

#include <offload.h>

#include <stdio.h>
#include <stdlib.h>

enum { RECORDS_PER_STEP = 8 };

static int32_t device;

static void report(uint32_t kind, uint32_t direction, const void *to, const void *from,
                   size_t size) {
  const offload_location_t location = {.struct_size = sizeof location,
                                       .file = "src/solver/conjugate_gradient.c",
                                       .function = "iterate",
                                       .variable = "residual[0:n]",
                                       .line = kind + direction};
  offload_record_t record = {.struct_size = sizeof record,
                             .kind = kind,
                             .flags = OFFLOAD_RECORD_READABLE,
                             .device = device,
                             .stream = 1,
                             .name = kind == OFFLOAD_KIND_KERNEL ? "_Z5saxpyifPf" : NULL,
                             .address = to,
                             .source = from,
                             .size = size,
                             .direction = direction,
                             .location = &location};
  profiler_begin(&record);
  profiler_end(&record);
}

int main(int argc, char **argv) {
  if (argc != 2 || profiler_device_add("bench", &device)) {
    fprintf(stderr, "usage: OFFLOAD_TRACE=FILE solver RECORDS\n");
    return 2;
  }
  static size_t host[256], block[256];
  const size_t steps = strtoul(argv[1], NULL, 10) / RECORDS_PER_STEP;
  for (size_t step = 0; step < steps; step++) {
    offload_record_t range = {
        .struct_size = sizeof range, .kind = OFFLOAD_KIND_RANGE, .name = "step"};
    profiler_begin(&range);
    report(OFFLOAD_KIND_ALLOC, 0, block, host, sizeof block);
    report(OFFLOAD_KIND_TRANSFER, OFFLOAD_COPY_TO_DEVICE, block, host, sizeof block);
    report(OFFLOAD_KIND_TRANSFER, OFFLOAD_COPY_TO_DEVICE, block, &step, sizeof step);
    report(OFFLOAD_KIND_KERNEL, 0, NULL, NULL, 0);
    host[0] = step;
    report(OFFLOAD_KIND_TRANSFER, OFFLOAD_COPY_TO_HOST, host, block, sizeof block);
    report(OFFLOAD_KIND_FREE, 0, block, NULL, 0);
    const char *const leak = (const char *)((step + 1) << 24); // NOLINT(performance-no-int-to-ptr)
    report(OFFLOAD_KIND_ALLOC, 0, leak, leak + 1, step + 1);
    profiler_end(&range);
  }
  return 0;
}

/* A kernel on the host starts another region, twenty deep. Each keeps its own id and range. */

// ON: ours 22, stock 19 22
// RUN: build
// RUN: build_tool tracing_tool.c
// RUN: run OFFLOAD_TRACE=t.json OMP_TOOL_LIBRARIES="$observer:./tracing_tool.so" ./nested
// RUN: expect 20 '^record kernel '
// RUN: for what in begin kernel end; do same 20 "$(fields region "record $what " | wc -l)"; done
// RUN: same 20 "$(events t.json 'map(select(.cat == "kernel").args.range) | unique | length')"

#include <stdint.h>

/* The host's address, which the compiler must neither map nor replace with the device's. */
static volatile uintptr_t host_descend;

static void descend(int depth) {
  const uintptr_t function = host_descend;
  if (depth > 0) {
#pragma omp target
    ((void (*)(int))function)(depth - 1); // NOLINT(performance-no-int-to-ptr)
  }
}

int main(void) {
  host_descend = (uintptr_t)descend;
  descend(20);
}

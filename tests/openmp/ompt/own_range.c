/* Only the number in a range's record makes it a construct, and never its name. */

// ON: ours 22, stock 22
// RUN: build -I"$prefix/include" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -loffload
// RUN: build_tool tracing_tool.c
// RUN: run OMP_TOOL_LIBRARIES="$observer:./tracing_tool.so" ./own_range
// RUN: expect 4 '^callback target '
// RUN: same '1 4 0' "$(lines '^construct ' | cut -d' ' -f2 | xargs)"

#include "../check.h"

#include <offload.h>

static void print(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)data;
  printf("construct %u\n", record->construct);
}

int main(void) {
  const offload_profiler_config_t config = {
      .struct_size = sizeof config, .kinds = OFFLOAD_KIND_RANGE, .on_record = print};
  CHECK(profiler_attach(&config, NULL) == OFFLOAD_OK);
  int x = 0;
#pragma omp target map(x)
  x++;
#pragma omp target update to(x)
  offload_record_t own = {.struct_size = sizeof own, .kind = OFFLOAD_KIND_RANGE, .name = "target"};
  CHECK(profiler_begin(&own) == OFFLOAD_OK && profiler_end(&own) == OFFLOAD_OK);
  return 0;
}

/* A program that calls each function that ABI 3 added. Like the header beside it, it never changes.
 */

#include <offload.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void expect(bool holds, int line) {
  if (holds)
    return;
  fprintf(stderr, "line %d failed: %s\n", line, offload_last_error());
  exit(1);
}
#define EXPECT(condition) expect(condition, __LINE__)
#define MUST(call) EXPECT((call) == OFFLOAD_OK)

static offload_device_t device;
static offload_pool_t streams, events;

static void select_an_image(void) {
  static char bytes[1 << 20];
  const size_t size = fread(bytes, 1, sizeof bytes, stdin);
  offload_binary_t binary;
  offload_image_info_t image = {.struct_size = sizeof image};
  size_t index;
  MUST(binary_parse(bytes, size, &binary));
  MUST(offload_device_select(binary, &device, &index));
  MUST(binary_image_info(binary, index, &image));
  size_t in_unit;
  MUST(binary_select_in_unit(binary, image.unit, image.triple, NULL, &in_unit));
  EXPECT(in_unit == index);
  MUST(binary_destroy(binary));
}

static void use_properties(void) {
  uint64_t free_memory = 0;
  MUST(offload_device_property(device, OFFLOAD_PROPERTY_FREE_MEMORY, &free_memory));
  EXPECT(free_memory > 0);
  EXPECT(offload_device_set_property(device, OFFLOAD_PROPERTY_FREE_MEMORY, 1) ==
         OFFLOAD_ERROR_INVALID_ARGUMENT);
}

static void copy_rows(offload_stream_t stream) {
  static char rows[] = "ab-cd-";
  char packed[5] = "";
  void *block;
  offload_memory_info_t found = {.struct_size = sizeof found};
  MUST(offload_memory_pin(device, rows, sizeof rows));
  MUST(offload_memory_alloc(device, 4, NULL, &block));
  MUST(offload_memory_find((char *)block + 3, &found));
  EXPECT(found.block == block && found.device == device);
  const offload_strided_copy_t copy = {.struct_size = sizeof copy,
                                       .to = block,
                                       .from = rows,
                                       .width = 2,
                                       .height = 2,
                                       .from_row_pitch = 3,
                                       .direction = OFFLOAD_COPY_TO_DEVICE};
  MUST(offload_memory_copy_strided(stream, &copy));
  MUST(offload_memory_copy(stream, packed, block, 4, OFFLOAD_COPY_TO_HOST, OFFLOAD_FLAG_BLOCKING));
  EXPECT(strcmp(packed, "abcd") == 0);
  MUST(offload_memory_free(device, block, OFFLOAD_ANY_STREAM));
  MUST(offload_memory_unpin(device, rows));
}

static int queue_nothing(void *user, void *native) {
  (void)user, (void)native;
  return 0;
}

static void note_line(void *user, const offload_record_t *record, void *data) {
  (void)data;
  if (record->location)
    *(uint32_t *)user = record->location->line;
}

static void time_work(offload_stream_t stream) {
  uint32_t line = 0;
  const offload_profiler_config_t config = {
      .struct_size = sizeof config, .user = &line, .on_record = note_line};
  const offload_location_t location = {.struct_size = sizeof location, .line = 42};
  const offload_record_t work = {
      .struct_size = sizeof work, .kind = OFFLOAD_KIND_KERNEL, .name = "own"};
  offload_profiler_t profiler;
  void *start, *end, *native;
  offload_event_t adopted;
  int64_t ns = -1;
  MUST(pool_acquire(events, &start));
  MUST(pool_acquire(events, &end));
  MUST(profiler_attach(&config, &profiler));
  MUST(profiler_set_location(&location, NULL));
  MUST(offload_event_record_timed(start, stream));
  MUST(offload_stream_submit(stream, &work, queue_nothing, NULL));
  MUST(offload_event_record_timed(end, stream));
  MUST(profiler_set_location(NULL, NULL));
  MUST(offload_event_native(end, &native));
  MUST(offload_event_adopt(device, native, &adopted));
  MUST(offload_event_elapsed(start, adopted, &ns));
  MUST(pool_release(events, adopted));
  MUST(profiler_detach(profiler));
  EXPECT(ns >= 0 && line == 42);
}

/* It reads a binary with the kernels of `offload check` from its standard input. */
int main(void) {
  void *own, *native;
  offload_stream_t adopted;
  MUST(offload_runtime_start_backends("host"));
  EXPECT(offload_backend_load("/no/such/backend.so") == OFFLOAD_ERROR_NOT_FOUND);
  select_an_image();
  use_properties();
  MUST(offload_device_pools(device, &streams, &events));
  MUST(pool_acquire(streams, &own));
  MUST(offload_stream_native(own, &native));
  MUST(offload_stream_adopt(device, native, &adopted));
  MUST(offload_stream_set_name(adopted, "adopted"));
  copy_rows(adopted);
  time_work(adopted);
  MUST(pool_release(streams, adopted));
  MUST(offload_runtime_stop());
  return 0;
}

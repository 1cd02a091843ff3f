/* With OFFLOAD_TRACE_HASH, a copy has the hash of the bytes that it carried, queued or not. */

#include "device.h"

#include <unistd.h>

enum { SIZE = 1 << 16, MAX_HASHES = 16 };

/* The hashes in the trace, in the order of the copies. */
static size_t read_hashes(const char *path, uint64_t hashes[MAX_HASHES]) {
  static const char key[] = "\"hash\":\"";
  size_t size, count = 0;
  const char *const text = (const char *)read_file(path, &size);
  for (const char *at = text; (at = memmem(at, size - (size_t)(at - text), key, strlen(key)));) {
    CHECK(count < MAX_HASHES);
    at += strlen(key);
    hashes[count++] = strtoull(at, NULL, 16);
  }
  return count;
}

static int fill_with_twos(void *buffer) {
  memset(buffer, 2, SIZE);
  return 0;
}

TEST(a_queued_copy_is_hashed_when_it_runs) {
  char path[] = "/tmp/offload-hashes-XXXXXX";
  CHECK(close(mkstemp(path)) == 0);
  CHECK(setenv("OFFLOAD_TRACE", path, 1) == 0 && setenv("OFFLOAD_TRACE_HASH", "1", 1) == 0);
  const rig_t rig = open_device(0);
  offload_stream_t stream = take_stream(&rig);
  const offload_alloc_options_t pinned =
      SIZED(offload_alloc_options_t, .kind = OFFLOAD_MEMORY_PINNED);
  void *const block = allocate(&rig, SIZE, NULL), *host;
  OK(offload_memory_alloc(rig.device, SIZE, &pinned, &host));
  for (int value = 1; value <= 2; value++) {
    memset(host, value, SIZE);
    OK(offload_memory_copy_now(rig.device, block, host, SIZE, OFFLOAD_COPY_TO_DEVICE, 0));
  }

  /* While these are queued the buffer has zeros, and when they are over it has twos. */
  gate_t gate = {0};
  memset(host, 1, SIZE);
  OK(offload_memory_copy_now(rig.device, block, host, SIZE, OFFLOAD_COPY_TO_DEVICE, 0));
  memset(host, 0, SIZE);
  hold(stream, &gate);
  OK(offload_memory_copy(stream, host, block, SIZE, OFFLOAD_COPY_TO_HOST, 0));
  OK(offload_memory_copy(stream, block, host, SIZE, OFFLOAD_COPY_TO_DEVICE, 0));
  OK(offload_stream_call(stream, fill_with_twos, host));
  OK(offload_memory_copy(stream, block, host, SIZE, OFFLOAD_COPY_TO_DEVICE, 0));
  gate.is_open = true;
  OK(offload_stream_synchronize(stream));
  OK(profiler_flush(0));

  uint64_t hashes[MAX_HASHES] = {0};
  EQUAL(read_hashes(path, hashes), 6);
  const uint64_t ones = hashes[0], twos = hashes[1];
  CHECK(ones != twos && hashes[2] == ones);
  CHECK(hashes[3] == ones && hashes[4] == ones && hashes[5] == twos);
  CHECK(unlink(path) == 0);
  OK(offload_memory_free(rig.device, block, NULL));
  OK(offload_memory_free(rig.device, host, NULL));
  OK(pool_release(rig.streams, stream));
  OK(offload_runtime_stop());
}

// The simulated driver does refuse what it says it refuses.

#include "test.h"

#include <cuda.h>

namespace {

CUstream streams[2];
CUdeviceptr block;

void set_up() {
  CUcontext context;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxPushCurrent(context);
  cuMemAlloc(&block, 64);
  for (CUstream &stream : streams)
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
}

void check_refused(void (*misuse)(), const char *rule) {
  static void (*body)();
  body = misuse;
  capture_stderr();
  const int status = in_child([] {
    set_up();
    body();
  });
  CONTAINS(captured_stderr(), rule);
  EQUAL(status, 70);
}

} // namespace

TEST(a_wrong_context) {
  check_refused(
      [] {
        CUcontext other;
        cuDevicePrimaryCtxRetain(&other, 1);
        cuCtxPushCurrent(other);
        cuStreamQuery(streams[0]);
      },
      "not the current one");
}

TEST(a_dead_handle) {
  check_refused(
      [] {
        cuStreamDestroy(streams[0]);
        cuStreamQuery(streams[0]);
      },
      "dead or foreign");
}

TEST(a_leak) {
  check_refused([] {}, "leaked");
}

TEST(a_context_that_goes_first) {
  check_refused([] { cuDevicePrimaryCtxRelease(0); }, "the context goes before");
}

TEST(a_block_reused_under_queued_work) {
  check_refused(
      [] {
        for (CUstream stream : streams)
          cuMemsetD8Async(block, 0, 64, stream);
      },
      "cuMemsetD8Async");
}

TEST(a_block_freed_under_queued_work) {
  check_refused(
      [] {
        cuMemsetD8Async(block, 0, 64, streams[0]);
        cuMemFree(block);
      },
      "cuMemFree");
}

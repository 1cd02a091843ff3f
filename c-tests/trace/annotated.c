/* A program that names its phases through NVTX, and its lines and streams through the library. */

#include <nvtx3/nvToolsExt.h>
#include <offload.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int dawdle(void *unused) { return usleep(30000) + (unused != NULL); }

static void *end_range(void *id) {
  nvtxRangeEnd(*(nvtxRangeId_t *)id);
  nvtxRangeEnd(*(nvtxRangeId_t *)id);
  return NULL;
}

static int use_device(void) {
  offload_device_t device;
  offload_pool_t streams, events;
  void *stream, *other, *event, *block;
  size_t count;
  const offload_location_t here = {sizeof here, "solver.c", "_Z4stepv", "u\"", NULL, 12, 0, 0};
  return offload_runtime_start_backends("host") || offload_device_list(&device, 1, &count) ||
         offload_device_pools(device, &streams, &events) || pool_acquire(streams, &stream) ||
         pool_acquire(streams, &other) || pool_acquire(events, &event) ||
         offload_stream_set_name(stream, "halo") || offload_stream_call(stream, dawdle, NULL) ||
         offload_event_record(event, stream) || offload_stream_wait(other, event) ||
         profiler_set_location(&here, NULL) || offload_memory_alloc(device, 8, NULL, &block) ||
         offload_memory_copy(other, block, "1234567", 8, OFFLOAD_COPY_TO_DEVICE, 0) ||
         profiler_set_location(NULL, NULL);
}

int main(void) {
  nvtxRangeId_t whole = nvtxRangeStartA("whole");
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  const nvtxEventAttributes_t registered = {
      .version = NVTX_VERSION,
      .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
      .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
      .message.registered = nvtxDomainRegisterStringW(domain, L"gr\u00f6\u00dfe")};
  int depths[7];
  depths[0] = nvtxRangePushA("solve");
  depths[1] = nvtxDomainRangePushEx(domain, &registered);
  depths[2] = nvtxRangePushW(L"step");
  const int failed = use_device();
  depths[3] = nvtxRangePop();
  nvtxMarkA("converged");
  depths[4] = nvtxDomainRangePop(domain);
  depths[5] = nvtxRangePop();
  depths[6] = nvtxRangePop();
  if (getenv("INTERLEAVE")) {
    nvtxRangePushA("first");
    nvtxDomainRangePushEx(domain, &registered);
    nvtxRangePop();
    nvtxRangePushA("second");
    nvtxDomainRangePop(domain);
    nvtxRangePop();
  }
  nvtxMarkA(NULL);
  for (int i = 0; i < 7; i++)
    printf(" %d", depths[i]);
  pthread_t thread;
  return failed || pthread_create(&thread, NULL, end_range, &whole) || pthread_join(thread, NULL) ||
         offload_runtime_stop();
}

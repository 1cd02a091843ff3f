#include "cuda_times.h"

#include "cuda_shim.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* One of the plugin's streams. Its place is kept when it is destroyed, for one at that address. */
typedef struct adopted {
  struct adopted *next;
  void *native;
  offload_device_t device;
  offload_pool_t pool;
  _Atomic(offload_stream_t) stream;
} adopted_t;

static _Atomic(adopted_t *) streams;
static _Thread_local cuda_expected_t *expected;

void cuda_times_expect(cuda_expected_t *work) { expected = work; }

static adopted_t *find(const void *native) {
  adopted_t *place = streams;
  while (place && place->native != native)
    place = place->next;
  return place;
}

/* The plugin gives a stream to one thread at a time, so no two get here with the same. */
static offload_stream_t adopt(offload_device_t device, void *native) {
  adopted_t *place = find(native);
  if (!place) {
    place = calloc(1, sizeof *place);
    if (!place)
      return NULL;
    place->native = native;
    place->next = streams;
    while (!atomic_compare_exchange_weak(&streams, &place->next, place))
      continue;
  }
  offload_stream_t stream = place->stream;
  if (!stream && !offload_device_pools(device, &place->pool, NULL) &&
      !offload_stream_adopt(device, native, &stream)) {
    place->device = device;
    place->stream = stream;
  }
  /* A copy between devices is on a stream of its source's, and so keeps the host's times. */
  return stream && place->device == device ? stream : NULL;
}

static int queue(void *user, void *native) {
  cuda_work_t *work = user;
  (void)native;
  work->queue(work);
  return work->result;
}

/* On its way the plugin may queue other work, such as a kernel's environment. */
static bool matches(const offload_record_t *record, const cuda_work_t *work) {
  return work->grid[0] ? record->kind == OFFLOAD_KIND_KERNEL
                       : record->kind == OFFLOAD_KIND_TRANSFER && record->size == work->size;
}

static void on_work(cuda_work_t *work) {
  cuda_expected_t *own = expected;
  if (!own || !matches(own->record, work))
    return;
  expected = NULL;
  memcpy(own->record->grid, work->grid, sizeof work->grid);
  memcpy(own->record->block, work->block, sizeof work->block);
  own->record->size = work->size;
  offload_stream_t stream = adopt(own->device, work->stream);
  if (stream)
    offload_stream_submit(stream, own->record, queue, work);
  own->is_taken = work->is_queued;
}

/* The query delivers the stream's records. */
static void on_idle(void *native) {
  const adopted_t *place = find(native);
  offload_stream_t stream = place ? place->stream : NULL;
  bool is_done;
  if (stream)
    offload_stream_query(stream, &is_done);
}

static void on_destroy(void *native) {
  adopted_t *place = find(native);
  offload_stream_t stream = place ? atomic_exchange(&place->stream, NULL) : NULL;
  if (stream)
    pool_release(place->pool, stream);
}

static offload_device_t device_with_ordinal(int ordinal) {
  enum { MAX_DEVICES = 256 };
  offload_device_t devices[MAX_DEVICES];
  size_t count = 0;
  offload_device_list(devices, MAX_DEVICES, &count);
  for (size_t i = 0; i < count && i < MAX_DEVICES; i++) {
    offload_device_info_t info = {.struct_size = sizeof info};
    if (!offload_device_info(devices[i], &info) && strcmp(info.backend, "cuda") == 0 &&
        info.ordinal == (uint32_t)ordinal)
      return offload_device_pools(devices[i], NULL, NULL) ? NULL : devices[i];
  }
  return NULL;
}

/* The runtime is never stopped: the plugin ends among the destructors, too late for the driver. */
offload_device_t cuda_times_open(void) {
  static const cuda_hooks_t hooks = {on_work, on_idle, on_destroy};
  void *shim = dlopen("libcuda.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!shim)
    return NULL;
  cuda_set_hooks_t *set_hooks = (cuda_set_hooks_t *)dlsym(shim, "offload_cuda_set_hooks");
  int (*current_device)(int *) = (int (*)(int *))dlsym(shim, "cuCtxGetDevice");
  int ordinal;
  if (!set_hooks || !current_device || current_device(&ordinal) != 0 ||
      offload_runtime_start_backends("cuda") != OFFLOAD_OK)
    return NULL;
  set_hooks(&hooks);
  return device_with_ordinal(ordinal);
}

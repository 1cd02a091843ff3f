/* A whole device plugin for stock libomptarget 15 and 16, over the library's host devices. All its
 * loads, allocations, copies and kernels reach any profiler, with no code for that here. It takes
 * its streams and events from the device's pools, and uses the hooks for what only it knows.
 *
 * libomptarget opens a fixed list of file names, and gives an image to the first plugin that takes
 * it. So this is built under the first of them, libomptarget.rtl.ppc64.so. To try it:
 *     clang-16 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu app.c -o app
 *     LD_LIBRARY_PATH=<this plugin's folder> offload trace -o app.json -- ./app */

#include <offload.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): libomptarget chose these names

/* === What libomptarget passes. It installs no header for this. ================================ */

enum { SUCCEEDED = 0, FAILED = -1 };

/* A kernel, or with a size a global. */
typedef struct {
  void *address;
  const char *name;
  size_t size;
  int32_t flags, reserved;
} entry_t;

typedef struct {
  entry_t *begin, *end;
} entry_table_t;

typedef struct {
  const char *begin, *end;
  entry_table_t entries;
} image_t;

/* The images of one program or shared library. */
typedef struct {
  int32_t image_count;
  const image_t *images;
  entry_table_t entries;
} library_t;

/* The work of one construct. libomptarget takes it to be over whenever `stream` is null. */
typedef struct {
  offload_stream_t stream;
} queue_t;

/* The start of what 16 knows about a launch. */
typedef struct {
  uint32_t version, argument_count;
  void *mappings[6];
  uint64_t trip_count, flags;
} kernel_arguments_t;

enum { NOWAIT = 1 };

static int32_t check(offload_status_t status) {
  if (status == OFFLOAD_OK)
    return SUCCEEDED;
  /* libomptarget is about to end the program, and has no way to learn why. */
  fprintf(stderr, "example plugin: %s\n", offload_last_error());
  return FAILED;
}

/* === Devices ================================================================================== */

enum { WANTED_DEVICES = 4, MAX_DEVICES = 128 };

static struct {
  offload_device_t handle;
  int32_t number; /* in records */
  offload_pool_t streams, events;
} devices[MAX_DEVICES];
static int32_t device_count;
static const char *triple;

int32_t __tgt_rtl_init_plugin(void) {
  offload_device_t found[MAX_DEVICES];
  size_t count;
  if (check(offload_runtime_set_host_devices(WANTED_DEVICES)) ||
      check(offload_runtime_start_backends("host")) ||
      check(offload_device_list(found, MAX_DEVICES, &count)))
    return FAILED;
  for (size_t i = 0; i < count && i < MAX_DEVICES; i++) {
    offload_device_info_t info = {.struct_size = sizeof info};
    if (offload_device_info(found[i], &info) == OFFLOAD_OK && strcmp(info.backend, "host") == 0) {
      devices[device_count].number = info.number;
      devices[device_count++].handle = found[i];
      triple = info.triple;
    }
  }
  return SUCCEEDED;
}

/* This comes at every dlclose too, with more kernels to follow, so the runtime is not stopped. */
int32_t __tgt_rtl_deinit_plugin(void) { return check(profiler_flush(OFFLOAD_FLUSH_NO_WAIT)); }

int32_t __tgt_rtl_number_of_devices(void) { return device_count; }

int32_t __tgt_rtl_init_device(int32_t device) {
  /* This tells `offload trace` that the device's work is reported. The first plugin's numbers for
   * its devices are OpenMP's too. */
  const offload_record_t itself = {.struct_size = sizeof itself,
                                   .kind = OFFLOAD_KIND_OPENMP_DEVICE,
                                   .device = devices[device].number,
                                   .size = (uint64_t)device};
  if (check(offload_device_pools(devices[device].handle, &devices[device].streams,
                                 &devices[device].events)))
    return FAILED;
  return check(profiler_report(&itself));
}

/* === Queues: a stream from the device's pool, held from the first queued work to the wait ===== */

/* On the host, short work is quicker done on the spot. A queue pays where libomptarget may do
 * something else meanwhile, and for a profiler, for which each operation would borrow a stream.
 * A GPU plugin queues all its work. */
static bool should_queue(const queue_t *queue, bool may_overlap) {
  return queue->stream || may_overlap ||
         profiler_wanted(OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_TRANSFER);
}

/* The work of one construct goes on one stream, so that it needs only one wait. */
static int32_t open_queue(int32_t device, queue_t *queue) {
  return queue->stream ? SUCCEEDED
                       : check(pool_acquire(devices[device].streams, (void **)&queue->stream));
}

static int32_t close_queue(int32_t device, queue_t *queue, offload_status_t outcome) {
  const int32_t result = check(outcome);
  pool_release(devices[device].streams, queue->stream);
  queue->stream = NULL;
  return result;
}

int32_t __tgt_rtl_synchronize(int32_t device, queue_t *queue) {
  return queue->stream ? close_queue(device, queue, offload_stream_synchronize(queue->stream))
                       : SUCCEEDED;
}

int32_t __tgt_rtl_query_async(int32_t device, queue_t *queue) {
  bool is_done = false;
  const offload_status_t status = offload_stream_query(queue->stream, &is_done);
  return status || is_done ? close_queue(device, queue, status) : SUCCEEDED;
}

/* === Events: libomptarget orders one thread's use of a mapping behind another's copy into it == */

/* libomptarget asks for an event right after each copy to a mapping that has none. */
static _Thread_local bool was_last_copy_queued;

int32_t __tgt_rtl_create_event(int32_t device, void **event) {
  *event = NULL;
  return was_last_copy_queued ? check(pool_acquire(devices[device].events, event)) : SUCCEEDED;
}

int32_t __tgt_rtl_destroy_event(int32_t device, void *event) {
  return check(pool_release(devices[device].events, event));
}

int32_t __tgt_rtl_record_event(int32_t device, offload_event_t event, queue_t *queue) {
  if (!event)
    return SUCCEEDED;
  return open_queue(device, queue) ?: check(offload_event_record(event, queue->stream));
}

int32_t __tgt_rtl_wait_event(int32_t device, offload_event_t event, queue_t *queue) {
  return open_queue(device, queue) ?: check(offload_stream_wait(queue->stream, event));
}

/* === Images =================================================================================== */

/* An image on one device, with the device's address for each of its entries. */
typedef struct loaded {
  struct loaded *next;
  const char *bytes;
  offload_module_t module;
  entry_table_t table;
  entry_t entries[];
} loaded_t;

static loaded_t *loaded_images;
static pthread_mutex_t loaded_images_lock = PTHREAD_MUTEX_INITIALIZER;

/* An image that is declined, such as a GPU's, is offered to the next plugin. */
int32_t __tgt_rtl_is_valid_binary(const image_t *image) {
  offload_binary_t binary;
  if (binary_parse(image->begin, (size_t)(image->end - image->begin), &binary) != OFFLOAD_OK)
    return false;
  size_t index;
  const bool can_run = binary_select(binary, triple, NULL, &index) == OFFLOAD_OK;
  binary_destroy(binary);
  return can_run;
}

/* libomptarget hands a kernel's "address" back to launch it, so that is our handle. */
static offload_status_t resolve(offload_module_t module, entry_t *entry) {
  return entry->size
             ? offload_module_global(module, entry->name, &entry->address, NULL)
             : offload_module_kernel(module, entry->name, (offload_kernel_t *)&entry->address);
}

entry_table_t *__tgt_rtl_load_binary(int32_t device, const image_t *image) {
  const size_t count = (size_t)(image->entries.end - image->entries.begin);
  loaded_t *loaded = malloc(sizeof *loaded + count * sizeof(entry_t));
  if (!loaded)
    return NULL;
  *loaded = (loaded_t){.bytes = image->begin, .table = {loaded->entries, loaded->entries + count}};

  /* In a trace, the load and the search for its entries show as one range. */
  offload_record_t range = {
      .struct_size = sizeof range, .kind = OFFLOAD_KIND_RANGE, .name = "load image"};
  profiler_begin(&range);
  offload_status_t status = offload_module_load(
      devices[device].handle, image->begin, (size_t)(image->end - image->begin), &loaded->module);
  for (size_t i = 0; i < count && status == OFFLOAD_OK; i++) {
    loaded->entries[i] = image->entries.begin[i];
    status = resolve(loaded->module, &loaded->entries[i]);
  }
  profiler_end(&range);
  if (check(status)) {
    offload_module_unload(loaded->module);
    free(loaded);
    return NULL;
  }

  pthread_mutex_lock(&loaded_images_lock);
  loaded->next = loaded_images;
  loaded_images = loaded;
  pthread_mutex_unlock(&loaded_images_lock);
  return &loaded->table;
}

/* Unlists one of the loaded images that came out of `container`, or gives null. */
static loaded_t *take_loaded_from(const image_t *container) {
  pthread_mutex_lock(&loaded_images_lock);
  loaded_t **link = &loaded_images;
  while (*link && ((*link)->bytes < container->begin || (*link)->bytes >= container->end))
    link = &(*link)->next;
  loaded_t *loaded = *link;
  if (loaded)
    *link = loaded->next;
  pthread_mutex_unlock(&loaded_images_lock);
  return loaded;
}

/* Here, unlike above, each image is still within the compiler's container. */
int32_t __tgt_rtl_unregister_lib(const library_t *library) {
  int32_t result = SUCCEEDED;
  for (int32_t i = 0; i < library->image_count; i++) {
    for (loaded_t *loaded; (loaded = take_loaded_from(&library->images[i])); free(loaded))
      result |= check(offload_module_unload(loaded->module));
  }
  return result;
}

/* === Memory =================================================================================== */

/* libomptarget does not say how data must be aligned, but its host address shows the most that it
 * can need. Beyond a page, that is taken for chance. */
static size_t alignment_of(const void *host_data) {
  const uintptr_t page = 4096, address = (uintptr_t)host_data | page;
  return host_data ? address & -address : 0;
}

/* On the host, every kind of memory is the same. */
void *__tgt_rtl_data_alloc(int32_t device, int64_t size, void *host_data, int32_t kind) {
  (void)kind;
  const offload_alloc_options_t options = {.struct_size = sizeof options,
                                           .alignment = alignment_of(host_data),
                                           .host_pointer = host_data};
  void *block = NULL;
  check(offload_memory_alloc(devices[device].handle, (size_t)size, &options, &block));
  return block;
}

int32_t __tgt_rtl_data_delete(int32_t device, void *block) {
  return check(offload_memory_free(devices[device].handle, block, NULL));
}

enum { LONG_COPY = 4 << 20 };

static int32_t copy_now(int32_t device, void *to, const void *from, int64_t size,
                        uint32_t direction) {
  return check(
      offload_memory_copy_now(devices[device].handle, to, from, (size_t)size, direction, 0));
}

static int32_t copy(int32_t device, void *to, const void *from, int64_t size, uint32_t direction,
                    queue_t *queue) {
  was_last_copy_queued = should_queue(queue, size >= LONG_COPY);
  if (!was_last_copy_queued)
    return copy_now(device, to, from, size, direction);
  return open_queue(device, queue)
             ?: check(offload_memory_copy(queue->stream, to, from, (size_t)size, direction, 0));
}

int32_t __tgt_rtl_data_submit_async(int32_t device, void *to, const void *from, int64_t size,
                                    queue_t *queue) {
  return copy(device, to, from, size, OFFLOAD_COPY_TO_DEVICE, queue);
}

int32_t __tgt_rtl_data_retrieve_async(int32_t device, void *to, const void *from, int64_t size,
                                      queue_t *queue) {
  return copy(device, to, from, size, OFFLOAD_COPY_TO_HOST, queue);
}

int32_t __tgt_rtl_data_submit(int32_t device, void *to, const void *from, int64_t size) {
  return copy_now(device, to, from, size, OFFLOAD_COPY_TO_DEVICE);
}

int32_t __tgt_rtl_data_retrieve(int32_t device, void *to, const void *from, int64_t size) {
  return copy_now(device, to, from, size, OFFLOAD_COPY_TO_HOST);
}

/* === Kernels ================================================================================== */

/* A host kernel is one call, which starts its own teams and threads through libomp. It blocks, so
 * that it runs on the thread that met the region; for `nowait`, that is one of libomp's helpers. */
static int32_t launch(offload_stream_t stream, offload_kernel_t kernel, void *const *bases,
                      const ptrdiff_t *offsets, uint32_t count) {
  uintptr_t values[count + 1]; /* An array may not be empty. */
  void *arguments[count + 1];
  for (uint32_t i = 0; i < count; i++) {
    values[i] = (uintptr_t)bases[i] + (uintptr_t)offsets[i];
    arguments[i] = &values[i];
  }
  const offload_launch_t run = {.struct_size = sizeof run,
                                .arguments = arguments,
                                .argument_count = count,
                                .flags = OFFLOAD_FLAG_BLOCKING};
  return check(stream ? offload_kernel_launch(stream, kernel, &run)
                      : offload_kernel_run(kernel, &run));
}

/* libomptarget 16. */
int32_t __tgt_rtl_launch_kernel(int32_t device, void *kernel, void **bases, ptrdiff_t *offsets,
                                const kernel_arguments_t *arguments, queue_t *queue) {
  if (should_queue(queue, arguments->flags & NOWAIT) && open_queue(device, queue) == FAILED)
    return FAILED;
  return launch(queue->stream, kernel, bases, offsets, arguments->argument_count);
}

/* libomptarget 15. Of a plugin with queues, it calls the first without looking if it is there. */
int32_t __tgt_rtl_run_target_region_async(int32_t device, void *kernel, void **bases,
                                          ptrdiff_t *offsets, int32_t count, queue_t *queue) {
  if (should_queue(queue, false) && open_queue(device, queue) == FAILED)
    return FAILED;
  return launch(queue->stream, kernel, bases, offsets, (uint32_t)count);
}

int32_t __tgt_rtl_run_target_region(int32_t device, void *kernel, void **bases, ptrdiff_t *offsets,
                                    int32_t count) {
  (void)device;
  return launch(NULL, kernel, bases, offsets, (uint32_t)count);
}

int32_t __tgt_rtl_run_target_team_region(int32_t device, void *kernel, void **bases,
                                         ptrdiff_t *offsets, int32_t count, int32_t teams,
                                         int32_t thread_limit, uint64_t trip_count) {
  (void)teams, (void)thread_limit, (void)trip_count;
  return __tgt_rtl_run_target_region(device, kernel, bases, offsets, count);
}

// NOLINTEND(bugprone-reserved-identifier)

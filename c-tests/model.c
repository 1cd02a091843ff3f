/* Seeded random calls, each checked against a model of what the header promises. At most one
 * argument of a call is bad: a null, stale or wrong-kind handle, or a wrong struct_size. */

#include "device.h"
#include "kernels.h"
#include "settings.h"

typedef enum { POOL, PROFILER, BINARY, DEVICE, STREAM, EVENT, MODULE, KERNEL } kind_t;

typedef struct object_t {
  kind_t kind;
  void *handle;
  bool is_live;
  /* It goes when this does. */
  const struct object_t *owner;
  /* Of a pool: its resources are the numbers from 0, and these bits are those that are out. */
  unsigned made, held;
} object_t;

enum { MAX_OBJECTS = 4096, RECENT = 24, POOL_BOUND = 3, CANARY = 0xa5 };

static object_t objects[MAX_OBJECTS], nothing;
static size_t object_count;
static uint64_t seed;
static offload_status_t expected;
static int starts, seen[32];
static object_t *device;
static void *blocks[8];

static bool one_in(uint32_t odds) { return pick(&seed, odds) == 0; }
static bool is_live(const object_t *object) {
  return object && object->is_live && (!object->owner || is_live(object->owner));
}
static void expect(offload_status_t status) { expected = expected ?: status; }

/* Makes the call, checks it, and says whether it succeeded. */
#define CALL(call) (check_status(HERE, #call, call, expected), seen[expected]++, !expected)

static object_t *add(kind_t kind, void *handle, const object_t *owner) {
  CHECK(object_count < MAX_OBJECTS);
  objects[object_count] = (object_t){kind, handle, true, owner, 0, 0};
  return &objects[object_count++];
}

/* Mostly a live object of the kind, if there is one. */
static object_t *any(kind_t kind) {
  const bool may_be_bad = !expected && one_in(5);
  object_t *object = &nothing;
  for (size_t i = object_count, left = 1 + pick(&seed, may_be_bad ? RECENT : 3); i-- && left;) {
    if (may_be_bad || (objects[i].kind == kind && is_live(&objects[i])))
      object = &objects[i], left--;
  }
  object = may_be_bad && one_in(4) ? &nothing : object;
  if (object->kind != kind || !is_live(object))
    expect(OFFLOAD_ERROR_INVALID_HANDLE);
  return object;
}

static union {
  size_t struct_size;
  unsigned char bytes[512];
} room;

/* A struct of `size` bytes as an older, a newer or a careless caller would pass it. */
static void *resized(const void *value, size_t size, size_t shortest) {
  memset(room.bytes, 0, sizeof room);
  if (value)
    memcpy(room.bytes, value, size);
  const size_t sizes[] = {size, size, shortest, size + 16}, bad[] = {0, size + 1, 1 << 20};
  room.struct_size = sizes[pick(&seed, LENGTH(sizes))];
  memset(room.bytes + room.struct_size, CANARY, sizeof room - room.struct_size);
  if (!expected && one_in(8)) {
    room.struct_size = bad[pick(&seed, LENGTH(bad))];
    expect(OFFLOAD_ERROR_INVALID_ARGUMENT);
  } else if (!expected && value && room.struct_size > size && one_in(2)) {
    room.bytes[size + 8] = 1;
    expect(OFFLOAD_ERROR_UNSUPPORTED);
  }
  return &room;
}

#define INPUT(type, end, ...) resized(&SIZED(type, __VA_ARGS__), sizeof(type), offsetof(type, end))
#define OUTPUT(type) resized(NULL, sizeof(type), 16)
#define READ(function, type, ...)                                                                  \
  do {                                                                                             \
    void *output = OUTPUT(type);                                                                   \
    CHECK(!CALL(function(__VA_ARGS__, output)) || room.bytes[room.struct_size] == CANARY);         \
  } while (0)

static int create(void *pool, void **resource) {
  *resource = (void *)(uintptr_t)((object_t *)pool)->made++;
  return 0;
}

static void ignore(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
}

static void create_pool(void) {
  offload_pool_t handle;
  const offload_pool_config_t config = SIZED(offload_pool_config_t, .user = &objects[object_count],
                                             .create = create, .max_size = POOL_BOUND);
  const void *input = resized(&config, sizeof config, sizeof config);
  if (CALL(pool_create(input, &handle)))
    add(POOL, handle, NULL);
}

static void acquire(void) {
  object_t *pool = any(POOL);
  void *resource = &seed;
  if (__builtin_popcount(pool->held) == POOL_BOUND)
    expect(OFFLOAD_ERROR_EXHAUSTED);
  if (CALL(pool_acquire(pool->handle, &resource))) {
    CHECK((uintptr_t)resource < POOL_BOUND && !(pool->held >> (uintptr_t)resource & 1));
    pool->held |= 1U << (uintptr_t)resource;
  } else {
    CHECK(resource == &seed);
  }
}

static void release(void) {
  object_t *pool = any(POOL);
  const uintptr_t resource = pick(&seed, POOL_BOUND + 1);
  if (!(pool->held >> resource & 1))
    expect(OFFLOAD_ERROR_NOT_HELD);
  if (CALL(pool_release(pool->handle, (void *)resource)))
    pool->held &= ~(1U << resource);
}

static void attach(void) {
  int attached = getenv("OFFLOAD_TRACE") != NULL;
  for (size_t i = 0; i < object_count; i++)
    attached += objects[i].kind == PROFILER && objects[i].is_live;
  offload_profiler_t handle;
  const void *config = INPUT(offload_profiler_config_t, on_flush, .on_record = ignore);
  if (attached == 32)
    expect(OFFLOAD_ERROR_EXHAUSTED);
  if (CALL(profiler_attach(config, &handle)))
    add(PROFILER, handle, NULL);
}

static void parse(void) {
  offload_binary_t handle;
  if (CALL(binary_parse(kernels, kernels_size, &handle)))
    add(BINARY, handle, NULL);
}

static offload_status_t end(kind_t kind, void *handle) {
  return kind == POOL       ? pool_destroy(handle)
         : kind == PROFILER ? profiler_detach(handle)
         : kind == BINARY   ? binary_destroy(handle)
                            : offload_module_unload(handle);
}

static void end_something(void) {
  const kind_t kind = (kind_t[]){POOL, PROFILER, BINARY, MODULE}[pick(&seed, 4)];
  object_t *object = any(kind);
  if (CALL(end(kind, object->handle)))
    object->is_live = false;
}

static void read_something(void) {
  const kind_t kind = (kind_t[]){POOL, BINARY, DEVICE, KERNEL}[pick(&seed, 4)];
  void *handle = any(kind)->handle;
  if (kind == POOL)
    READ(pool_stats, offload_pool_stats_t, handle);
  else if (kind == BINARY)
    READ(binary_image_info, offload_image_info_t, handle, 0);
  else if (kind == KERNEL)
    READ(offload_kernel_info, offload_kernel_info_t, handle);
  else if (one_in(2))
    READ(offload_device_info, offload_device_info_t, handle);
  else
    READ(offload_memory_stats, offload_memory_stats_t, handle);
}

static void start(void) {
  const rig_t rig = open_device(0);
  if (starts++ == 0)
    device = add(DEVICE, rig.device, NULL);
  add(STREAM, take_stream(&rig), device);
  add(EVENT, take_event(&rig), device);
}

static void stop(void) {
  if (starts == 0)
    expect(OFFLOAD_ERROR_NOT_STARTED);
  if (CALL(offload_runtime_stop()) && --starts == 0) {
    device->is_live = false;
    memset((void *)blocks, 0, sizeof blocks);
  }
}

static void start_or_stop(void) { starts < 3 && !one_in(starts ? 2 : 8) ? start() : stop(); }

static void load(void) {
  offload_module_t module;
  void *handle = any(DEVICE)->handle;
  if (CALL(offload_module_load(handle, kernels, kernels_size, &module)))
    add(MODULE, module, device);
}

static void look_up(void) {
  const object_t *module = any(MODULE);
  offload_kernel_t kernel;
  if (one_in(4))
    expect(OFFLOAD_ERROR_NOT_FOUND);
  if (CALL(offload_module_kernel(module->handle, expected ? "absent" : "count", &kernel)))
    add(KERNEL, kernel, module);
}

static void launch(void) {
  void *stream = any(STREAM)->handle, *kernel = any(KERNEL)->handle;
  const void *options = INPUT(offload_launch_t, shared_memory, .grid = {2});
  /* Launches on different streams would race for the kernel's global. */
  if (CALL(offload_kernel_launch(stream, kernel, options)))
    OK(offload_stream_synchronize(stream));
}

static void run_kernel(void) {
  void *kernel = any(KERNEL)->handle;
  const void *options = INPUT(offload_launch_t, shared_memory, .grid = {2});
  (void)CALL(offload_kernel_run(kernel, options));
}

static void use_event(void) {
  void *stream = any(STREAM)->handle, *event = any(EVENT)->handle;
  if (one_in(2) ? CALL(offload_event_record(event, stream))
                : CALL(offload_stream_wait(stream, event)))
    OK(one_in(2) ? offload_event_synchronize(event) : OFFLOAD_OK);
}

static void alloc_or_free(void) {
  void *handle = any(DEVICE)->handle, **block = &blocks[pick(&seed, LENGTH(blocks))];
  if (!*block) {
    const void *options = INPUT(offload_alloc_options_t, alignment, .kind = pick(&seed, 3));
    CHECK(CALL(offload_memory_alloc(handle, 1 + pick(&seed, 9999), options, block)) == !!*block);
  } else if (CALL(offload_memory_free(handle, *block, NULL))) {
    FAILS(NOT_HELD, offload_memory_free(handle, *block, NULL));
    *block = NULL;
  }
}

static void run(void) {
  void (*const steps[])(void) = {
      create_pool,   acquire,       acquire,        release,       attach,       parse,
      end_something, end_something, read_something, load,          look_up,      launch,
      launch,        run_kernel,    use_event,      alloc_or_free, start_or_stop};
  for (int i = 0; i < 4000; i++) {
    expected = OFFLOAD_OK;
    steps[pick(&seed, LENGTH(steps))]();
  }
  for (; starts > 0; starts--)
    OK(offload_runtime_stop());
  CHECK(seen[OFFLOAD_OK] > 1000 && seen[OFFLOAD_ERROR_INVALID_HANDLE] > 100);
  CHECK(seen[OFFLOAD_ERROR_INVALID_ARGUMENT] && seen[OFFLOAD_ERROR_UNSUPPORTED]);
  CHECK(seen[OFFLOAD_ERROR_NOT_HELD] && seen[OFFLOAD_ERROR_NOT_FOUND]);
}

TEST(random_calls_give_the_documented_status) {
  for (seed = 1; seed <= (is_instrumented() ? 1 : 4); seed++) {
    printf("seed %d\n", (int)seed);
    under_each_setting(run);
  }
}

#include "tour.h"

#include "kernels.h"

static int visit(void *user, const char *name) {
  const tour_t *tour = user;
  if (tour->in_callback)
    tour->in_callback(name);
  return 0;
}

static int create(void *tour, void **resource) {
  *resource = (void *)((tour_t *)tour)->made++;
  return visit(tour, "create");
}

static int destroy(void *tour, void *resource) { return (void)resource, visit(tour, "destroy"); }

static void on_begin(void *tour, const offload_record_t *record, void **data) {
  (void)record, (void)data;
  visit(tour, "on_begin");
}

static void on_record(void *tour, const offload_record_t *record, void *data) {
  (void)record, (void)data;
  visit(tour, "on_record");
}

static void on_flush(void *tour) { visit(tour, "on_flush"); }
static void on_detach(void *tour) { visit(tour, "on_detach"); }
static int do_nothing(void *user) { return user != NULL; }

static offload_status_t find_device(tour_t *tour) {
  offload_device_t devices[16];
  size_t count = 0;
  const char *backend = tour->backend ?: getenv("TEST_BACKEND");
  offload_status_t status = offload_device_list(devices, LENGTH(devices), &count);
  for (size_t i = 0; status == OFFLOAD_OK; i++) {
    CHECK(i < count && (tour->backend || i == 0));
    tour->rig = (rig_t){.device = devices[i], .info = SIZED(offload_device_info_t)};
    status = offload_device_info(devices[i], &tour->rig.info);
    if (status == OFFLOAD_OK && (!backend || strcmp(backend, tour->rig.info.backend) == 0))
      break;
  }
  return status;
}

static offload_status_t check_data(const tour_t *tour) {
  for (size_t i = 0; i < sizeof tour->copied; i++)
    EQUAL(tour->copied[i], 'x');
  EQUAL(tour->counter, 7 + 2);
  return OFFLOAD_OK;
}

offload_status_t take_step(tour_t *t) {
  const size_t size = sizeof t->copied;
  offload_device_t device = t->rig.device;
  bool is_done;
  int number = 0;
#define STEP(made)                                                                                 \
  if (t->step == number++)                                                                         \
  return t->step++, t->call = #made, (made)

  STEP(t->borrows_runtime ? OFFLOAD_OK : offload_runtime_start());
  STEP(find_device(t));
  STEP(offload_device_pools(device, &t->rig.streams, &t->rig.events));
  STEP(profiler_attach(&SIZED(offload_profiler_config_t, .user = t, .on_begin = on_begin,
                              .on_record = on_record, .on_flush = on_flush, .on_detach = on_detach),
                       &t->profiler));
  STEP(pool_create(&SIZED(offload_pool_config_t, .user = t, .create = create, .destroy = destroy),
                   &t->pool));
  STEP(pool_acquire(t->pool, &t->resource));
  STEP(binary_parse(kernels, kernels_size, &t->binary));
  STEP(offload_module_load(device, kernels, kernels_size, &t->module));
  STEP(offload_module_kernel(t->module, "count", &t->kernel));
  STEP(offload_module_global(t->module, "counter", &t->global, NULL));
  STEP(pool_acquire(t->rig.streams, &t->stream));
  STEP(pool_acquire(t->rig.streams, &t->other));
  STEP(pool_acquire(t->rig.events, &t->event));
  STEP(offload_memory_alloc(device, size, NULL, &t->block));
  STEP(offload_memory_alloc(
      device, size, &SIZED(offload_alloc_options_t, .kind = OFFLOAD_MEMORY_PINNED), &t->pinned));
  STEP(offload_memory_fill(t->stream, t->block, size, "x", 1));
  STEP(launch_plain(t->stream, t->kernel));
  STEP(offload_stream_call(t->stream, do_nothing, NULL));
  STEP(offload_event_record(t->event, t->stream));
  STEP(offload_stream_wait(t->other, t->event));
  STEP(offload_memory_copy(t->other, t->copied, t->block, size, OFFLOAD_COPY_TO_HOST, 0));
  STEP(offload_memory_free(device, t->block, t->other));
  STEP(offload_event_query(t->event, &is_done));
  STEP(offload_stream_query(t->other, &is_done));
  STEP(offload_event_synchronize(t->event));
  STEP(offload_stream_synchronize(t->other));
  STEP(offload_kernel_run(t->kernel, &SIZED(offload_launch_t)));
  STEP(offload_memory_copy_now(device, &t->counter, t->global, 4, OFFLOAD_COPY_TO_HOST, 0));
  STEP(check_data(t));
  STEP(offload_device_synchronize(device));
  STEP(profiler_flush(0));
  STEP(offload_memory_trim(device, 0));
  STEP(offload_memory_free(device, t->pinned, NULL));
  STEP(pool_release(t->rig.events, t->event));
  STEP(pool_release(t->rig.streams, t->stream));
  STEP(pool_trim(t->rig.events, 0));
  STEP(pool_trim(t->rig.streams, 0));
  STEP(pool_release(t->rig.streams, t->other));
  STEP(offload_module_unload(t->module));
  STEP(binary_destroy(t->binary));
  STEP(pool_release(t->pool, t->resource));
  STEP(pool_destroy(t->pool));
  STEP(t->borrows_runtime ? OFFLOAD_OK : offload_runtime_stop());
  STEP((t->is_over = true, profiler_detach(t->profiler)));
  fail(HERE, "the tour is over");
}

offload_status_t try_tour(tour_t *tour) {
  offload_status_t status = OFFLOAD_OK;
  while (status == OFFLOAD_OK && !tour->is_over)
    status = take_step(tour);
  return status;
}

void finish_tour(tour_t *tour) {
  const offload_status_t status = try_tour(tour);
  check_status(HERE, tour->call, status, OFFLOAD_OK);
}

void take_tour(void) { finish_tour(&(tour_t){0}); }
void take_host_tour(void) { finish_tour(&(tour_t){.backend = "host"}); }

/* Calls from constructors and destructors, which hold the loader's lock, and code that is closed
 * while the library still needs it. */

#include "guest.h"
#include "kernels.h"
#include "settings.h"
#include "spy.h"
#include "task.h"
#include "tour.h"

#include <dlfcn.h>
#include <unistd.h>

static const char *const guests[] = {PLUGINS "/libguest_0.so", PLUGINS "/libguest_1.so",
                                     PLUGINS "/libguest_2.so"};

static void do_nothing(void) {}
static void (*on_opening)(void) = do_nothing, (*on_closing)(void) = do_nothing;
static atomic_int openings, closings;

void guest_is_opening(void) { on_opening(), openings++; }
void guest_is_closing(void) { on_closing(), closings++; }

static void *open_guest(int number) {
  void *library = dlopen(guests[number], RTLD_NOW);
  CHECK(library);
  return library;
}

static void open_and_close(int number) { EQUAL(dlclose(open_guest(number)), 0); }

static void tour_at_both_ends(void) {
  on_opening = on_closing = take_tour;
  open_and_close(0);
  CHECK(openings == 1 && closings == 1);
}

TEST(every_call_works_in_a_constructor_and_a_destructor) { traced_and_not(tour_at_both_ends); }

static tour_t tour;

/* Takes the tour up to the step that the trap is set for. */
static void go_to_trap(void) {
  while (!tour.is_over && !is_trap_reached())
    OK(take_step(&tour));
  if (tour.is_over)
    end_traps();
}

static void finish_the_tour(void) { finish_tour(&tour); }

static void end_in_destructor(void) {
  go_to_trap();
  on_closing = finish_the_tour;
  open_and_close(0);
  CHECK(tour.is_over);
}

static void end_in_destructor_from_each_step(void) { CHECK(for_each_trap(end_in_destructor) > 40); }

TEST(a_destructor_finishes_what_the_program_began) {
  traced_and_not(end_in_destructor_from_each_step);
}

static task_t bystander;
static void take_one_step(void) { OK(take_step(&tour)); }

/* The bystander gets as far as it can without the loader's lock, and keeps what it holds then. */
static void tour_beside_a_step(void) {
  start_task(&bystander, take_one_step);
  await_stuck(&bystander);
  take_tour();
}

static void meet_a_constructor(void) {
  go_to_trap();
  on_opening = tour_beside_a_step;
  open_and_close(0);
  finish_task(&bystander);
  finish_tour(&tour);
}

static void meet_a_constructor_at_each_step(void) { CHECK(for_each_trap(meet_a_constructor) > 40); }

TEST(each_call_works_beside_a_constructor_that_makes_them_all) {
  traced_and_not(meet_a_constructor_at_each_step);
}

static offload_pool_t pool;
static atomic_bool is_creating;

static int create_with_the_loader(void *user, void **resource) {
  (void)user;
  is_creating = true;
  *resource = open_guest(1);
  return 0;
}

static void acquire(void) { OK(pool_acquire(pool, &(void *){NULL})); }

static void give_up_on_the_bystander(void) {
  on_opening = do_nothing;
  start_task(&bystander, acquire);
  AWAIT(is_creating);
  FAILS(TIMEOUT, pool_acquire_wait(pool, 1000000, &(void *){NULL}));
}

TEST(a_timeout_frees_a_constructor_from_a_create_that_needs_the_loader) {
  OK(pool_create(&SIZED(offload_pool_config_t, .create = create_with_the_loader), &pool));
  on_opening = give_up_on_the_bystander;
  open_and_close(0);
  finish_task(&bystander);
  EQUAL(openings, 2);
  OK(pool_destroy(pool));
}

static rig_t rig;
static offload_module_t modules[2];
static atomic_bool was_called_back;

static void destroy_a_stream_and_a_module(void *user, const offload_record_t *record, void **data) {
  (void)user, (void)record, (void)data;
  if (!was_called_back) {
    OK(pool_trim(rig.streams, 0));
    OK(offload_module_unload(modules[1]));
    was_called_back = true;
  }
}

static void load_too_late(void) {
  FAILS(INVALID_HANDLE, offload_module_load(rig.device, kernels, kernels_size, &modules[0]));
}

static void unload(void) { OK(offload_module_unload(modules[0])); }

static void (*bystanders_call)(void);

static void stop_beside_the_bystander(void) {
  on_opening = do_nothing;
  start_task(&bystander, bystanders_call);
  AWAIT(was_called_back);
  await_stuck(&bystander);
  OK(offload_runtime_stop());
}

static void stop_beside(void (*call)(void)) {
  bystanders_call = call;
  on_opening = stop_beside_the_bystander;
  open_and_close(0);
  finish_task(&bystander);
}

/* What a callback destroys is torn down later, and the last stop waits for that. */
static void owe_a_teardown_in(void (*call)(void)) {
  rig = open_device(0);
  for (size_t i = 0; i < LENGTH(modules); i++)
    modules[i] = load_kernels(&rig);
  OK(pool_release(rig.streams, take_stream(&rig)));
  OK(profiler_attach(&SIZED(offload_profiler_config_t, .on_begin = destroy_a_stream_and_a_module),
                     NULL));
  stop_beside(call);
}

TEST(a_constructor_can_stop_beside_a_load_that_owes_a_teardown) {
  owe_a_teardown_in(load_too_late);
}
TEST(a_constructor_can_stop_beside_an_unload_that_owes_a_teardown) { owe_a_teardown_in(unload); }

static void unload_at_a_lost_name(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)data;
  if (record->kind == OFFLOAD_KIND_STREAM_NAME && !(record->name && record->name[0])) {
    unload();
    was_called_back = true;
  }
}

static void trim(void) { OK(pool_trim(rig.streams, 0)); }

TEST(a_constructor_can_stop_beside_a_trim_that_owes_an_unload) {
  rig = open_device(0);
  modules[0] = load_kernels(&rig);
  offload_stream_t stream = take_stream(&rig);
  OK(offload_stream_set_name(stream, "named"));
  OK(pool_release(rig.streams, stream));
  OK(profiler_attach(&SIZED(offload_profiler_config_t, .kinds = OFFLOAD_KIND_STREAM_NAME,
                            .on_record = unload_at_a_lost_name),
                     NULL));
  stop_beside(trim);
}

static int make_default_profiler(offload_profiler_config_t *config) {
  config->on_record = unload_at_a_lost_name;
  was_called_back = true;
  return 0;
}

static void use_device_too_late(void) {
  FAILS(INVALID_HANDLE, offload_device_pools(rig.device, &rig.streams, NULL));
}

TEST(a_constructor_can_stop_beside_the_making_of_the_default_profiler) {
  OK(profiler_set_default(make_default_profiler));
  OK(offload_runtime_start());
  OK(offload_device_list(&rig.device, 1, &(size_t){0}));
  stop_beside(use_device_too_late);
}

static void come_and_go(int number) {
  for (int i = 0; i < (is_instrumented() ? 2 : 15); i++)
    number < (int)LENGTH(guests) ? open_and_close(number) : take_tour();
}

static void crowd(void) {
  on_opening = on_closing = take_tour;
  on_threads(LENGTH(guests) + 2, come_and_go);
  CHECK(openings > 0 && closings == openings);
}

TEST(plugins_come_and_go_on_several_threads) { traced_and_not(crowd); }

static void tour_borrowed_runtime(void) { finish_tour(&(tour_t){.borrows_runtime = true}); }

static void load_guest_as_image(void) {
  size_t size;
  const unsigned char *image = read_file(guests[0], &size);
  offload_module_t module;
  on_opening = on_closing = tour_borrowed_runtime;
  rig = open_device(0);
  OK(offload_module_load(rig.device, image, size, &module));
  OK(offload_module_unload(module));
  CHECK(openings == 1 && closings == 1);
  /* This time the last stop runs the destructor, which starts afresh. */
  OK(offload_module_load(rig.device, image, size, &module));
  on_closing = take_tour;
  OK(offload_runtime_stop());
  EQUAL(closings, 2);
}

TEST(a_host_images_constructor_and_destructor_may_call_the_library) {
  traced_and_not(load_guest_as_image);
}

static void trim_and_see_it_done(void) {
  OK(pool_release(rig.streams, take_stream(&rig)));
  CHECK(spy_streams > 0);
  OK(pool_trim(rig.streams, 0));
  EQUAL(spy_streams, 0);
}

TEST(a_host_images_constructor_and_destructor_leave_no_stream_for_later) {
  size_t size;
  const unsigned char *image = read_file(guests[0], &size);
  start_with_spy(NULL);
  unsetenv("TEST_BACKEND");
  rig = open_device(0);
  on_opening = on_closing = trim_and_see_it_done;
  OK(offload_module_load(open_device(1).device, image, size, &modules[0]));
  OK(offload_module_unload(modules[0]));
  CHECK(openings == 1 && closings == 1);
}

static int lowest_free_descriptor(void) {
  const int descriptor = dup(STDERR_FILENO);
  EQUAL(close(descriptor), 0);
  return descriptor;
}

static void unload_once(void) {
  on_closing = do_nothing;
  unload();
}

TEST(an_unload_from_a_host_images_destructor_leaks_no_descriptor) {
  rig = open_device(0);
  const int lowest = lowest_free_descriptor();
  for (size_t i = 0; i < LENGTH(modules); i++) {
    size_t size;
    const unsigned char *image = read_file(guests[i], &size);
    OK(offload_module_load(rig.device, image, size, &modules[i]));
  }
  on_closing = unload_once;
  OK(offload_module_unload(modules[1]));
  EQUAL(closings, 2);
  EQUAL(lowest_free_descriptor(), lowest);
}

static int records;

static const guest_t *code_of(void *library) {
  const guest_t *guest = dlsym(library, "guest");
  *guest->records = &records;
  return guest;
}

static void report(void) {
  OK(profiler_report(&SIZED(offload_record_t, .kind = OFFLOAD_KIND_FILL)));
}

/* The status is 0 only if the guest's `on_detach` runs at the exit. */
static void outlive_default_profiler(int reports_before_closing) {
  void *library = open_guest(0);
  OK(profiler_set_default(code_of(library)->factory));
  for (int i = 0; i < reports_before_closing; i++)
    report();
  EQUAL(dlclose(library), 0);
  report();
  EQUAL(records, reports_before_closing + 1);
  exit(3);
}

TEST(a_default_profiler_stays_mapped) { outlive_default_profiler(1); }
TEST(a_factory_that_has_not_run_stays_mapped) { outlive_default_profiler(0); }

TEST(a_profiler_that_can_never_be_detached_stays_mapped) {
  void *library = open_guest(0);
  offload_profiler_config_t config = SIZED(offload_profiler_config_t);
  code_of(library)->factory(&config);
  config.on_detach = NULL;
  OK(profiler_attach(&config, NULL));
  EQUAL(dlclose(library), 0);
  report();
  EQUAL(records, 1);
}

TEST(a_backend_stays_mapped_though_its_functions_lie_in_several_libraries) {
  setenv("OFFLOAD_BACKENDS", "spy", 1);
  offload_backend_t table = *spy_table(NULL);
  void *library = open_guest(0);
  code_of(library)->interpose(&table);
  OK(offload_runtime_start());
  OK(offload_backend_register(&table));
  EQUAL(dlclose(library), 0);
  finish_tour(&(tour_t){.backend = "spy"});
  OK(offload_runtime_stop());
}

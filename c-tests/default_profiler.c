/* Each route to a default profiler. It is built with each library, with and without HAS_HOOK. */

#include "test.h"

#include <dlfcn.h>

static int made_by_hook, made_by_factory, heard;

static void count(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
  heard++;
}

static int factory(offload_profiler_config_t *config) {
  made_by_factory++;
  config->on_record = count;
  return 0;
}

static int decline(offload_profiler_config_t *config) { return config != NULL; }

#if HAS_HOOK
int offload_default_profiler(offload_profiler_config_t *config) {
  made_by_hook++;
  config->on_record = count;
  return 0;
}
#endif

static void report(int number) {
  (void)number;
  OK(profiler_report(&SIZED(offload_record_t, .kind = OFFLOAD_KIND_KERNEL)));
}

TEST(the_programs_hook_is_the_default_if_it_has_one) {
  report(0);
  report(0);
  EQUAL(made_by_hook, HAS_HOOK);
  EQUAL(heard, 2 * HAS_HOOK);
  FAILS(DUPLICATE, profiler_set_default(factory));
}

TEST(a_registered_factory_comes_first) {
  OK(profiler_set_default(factory));
  FAILS(DUPLICATE, profiler_set_default(factory));
  report(0);
  CHECK(made_by_factory == 1 && made_by_hook == 0 && heard == 1);
}

TEST(a_factory_may_decline) {
  OK(profiler_set_default(decline));
  CHECK(!profiler_wanted(~0U) && made_by_hook == 0);
}

static void ask(int number) {
  (void)number;
  CHECK(profiler_wanted(OFFLOAD_KIND_KERNEL));
}

TEST(racing_threads_resolve_it_once) {
  OK(profiler_set_default(factory));
  on_threads(8, ask);
  EQUAL(made_by_factory, 1);
}

TEST(named_libraries_are_attached_as_well) {
  setenv("OFFLOAD_PROFILER", COUNTING_PROFILER ":" COUNTING_PROFILER, 1);
  report(0);
  void *library = dlopen(COUNTING_PROFILER, RTLD_NOW | RTLD_NOLOAD);
  CHECK(library);
  EQUAL(*(int *)dlsym(library, "records_counted"), 1);
  EQUAL(heard, HAS_HOOK);
}

TEST(a_library_that_hides_its_symbols_can_have_one) {
  void *library = dlopen(HIDDEN_PROFILER, RTLD_NOW);
  CHECK(library);
  int (*report_and_count)(void) = (int (*)(void))dlsym(library, "report_and_count");
  EQUAL(report_and_count(), 1);
}

TEST(a_bad_library_gives_one_warning_each) {
  setenv("OFFLOAD_PROFILER", "libm.so.6:./absent.so", 1);
  capture_stderr();
  report(0);
  report(0);
  const char *warnings = captured_stderr();
  CONTAINS(warnings, "OFFLOAD_PROFILER: libm.so.6 does not define offload_default_profiler\n");
  CONTAINS(warnings, "OFFLOAD_PROFILER: ./absent.so: cannot open");
  CHECK(strchr(strchr(warnings, '\n') + 1, '\n')[1] == '\0');
  EQUAL(heard, 2 * HAS_HOOK);
}

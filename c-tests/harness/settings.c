#include "settings.h"

#include <ftw.h>

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
  (void)status, (void)type, (void)place;
  return remove(path);
}

static void check_run(int status) {
  if (status != 0)
    printf("with OFFLOAD_TRACE=%s OFFLOAD_FAST_PATHS=%s\n", getenv("OFFLOAD_TRACE") ?: "",
           getenv("OFFLOAD_FAST_PATHS") ?: "");
  EQUAL(status, 0);
}

void traced_and_not(void (*body)(void)) {
  unsetenv("OFFLOAD_TRACE");
  check_run(in_child(body));

  /* A folder, since each forked child writes a file of its own. */
  char folder[] = "traces.XXXXXX", path[64];
  CHECK(mkdtemp(folder));
  snprintf(path, sizeof path, "%s/trace.json", folder);
  setenv("OFFLOAD_TRACE", path, 1);
  const int status = in_child(body);
  CHECK(nftw(folder, remove_entry, 4, FTW_DEPTH) == 0);
  check_run(status);
}

void under_each_setting(void (*body)(void)) {
  setenv("OFFLOAD_FAST_PATHS", "1", 1);
  traced_and_not(body);
  setenv("OFFLOAD_FAST_PATHS", "0", 1);
  traced_and_not(body);
}

void start_with_small_pools(void) {
  setenv("LIBOMPTARGET_NUM_INITIAL_STREAMS", "1", 1);
  setenv("LIBOMPTARGET_NUM_INITIAL_EVENTS", "1", 1);
}

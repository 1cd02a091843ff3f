/* Runs one region, and then what its argument says: abort, pause, fork, or memcpy. */

#include "../check.h"

#include <omp.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void region(void) {
  int x = 0;
#pragma omp target map(x)
  x++;
  CHECK(x == 1);
}

int main(int count, char **arguments) {
  const char *then = count > 1 ? arguments[1] : "";
  region();
  fflush(stdout);
  if (strcmp(then, "abort") == 0)
    abort();
  if (strcmp(then, "pause") == 0) {
    omp_pause_resource_all(omp_pause_hard);
    CHECK(omp_get_max_threads() > 0);
    region();
  }
  if (strcmp(then, "fork") == 0 && fork() != 0)
    wait(NULL);
  if (strcmp(then, "memcpy") == 0) {
    void *block = omp_target_alloc(sizeof count, 0);
    CHECK(omp_target_memcpy(block, &count, sizeof count, 0, 0, 0, omp_get_initial_device()) == 0);
    omp_target_free(block, 0);
  }
  return 0;
}

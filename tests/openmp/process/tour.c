/* A tour of the runtime is interrupted at each point at which a profiler hears of it. Each run is a
 * process of its own, which must end with its own status, and with its exit handler's region done.
 */

// ON: ours 22
// RUN: build -I"$prefix/include" -L"$prefix/lib" -loffload -Wl,-rpath,"$prefix/lib"
// RUN: for way in ask exit signal fork; do
// RUN:   run ./tour $way
// RUN:   expect 1 '^[3-9][0-9] points$'
// RUN:   expect 0 '^offload: '
// RUN: done

#include "../check.h"

#include <offload.h>
#include <omp.h>

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TOURED = 40, LEFT = 41, NO_SUCH_POINT = 42 };

#pragma omp begin declare target
int total;
#pragma omp end declare target

static int table[64], points_left, *has_ended;
static const char *way;

static void tour(void) {
  int *pointer = table, own = 1;
#pragma omp target enter data map(to : table)
#pragma omp target map(tofrom : own) map(to : pointer[0 : 8])
  total = own += pointer[0] + 1;
#pragma omp target update from(total, table)
  void *block = omp_target_alloc(sizeof table, 0);
  CHECK(!omp_target_memcpy(block, table, sizeof table, 0, 0, 0, omp_get_initial_device()));
  omp_target_free(block, 0);
#pragma omp target exit data map(from : table)
  CHECK(own == 2 && total == 2);
}

static void run_region(void) {
  int value = 1;
#pragma omp target map(value)
  value++;
  CHECK(value == 2);
}

static void at_exit(void) {
  run_region();
  *has_ended = 1;
}

static int status_of(pid_t child) {
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

/* The child finds the tour's data in the hands of a thread that it does not have. */
static void *fork_beside(void *unused) {
  const pid_t child = fork();
  if (child == 0) {
    tour();
    exit(LEFT);
  }
  CHECK(status_of(child) == LEFT);
  return unused;
}

/* NOLINTNEXTLINE(bugprone-signal-handler): programs do this, though they should not. */
static void leave(int signal) { exit(signal == SIGUSR1 ? LEFT : 1); }

static void reach_point(void) {
  pthread_t thread;
  if (--points_left != 0)
    return;
  if (strcmp(way, "ask") == 0)
    CHECK(omp_target_is_present(table, 0) == (omp_get_mapped_ptr(table, 0) != NULL));
  else if (strcmp(way, "fork") == 0)
    CHECK(!pthread_create(&thread, NULL, fork_beside, NULL) && !pthread_join(thread, NULL));
  else if (strcmp(way, "signal") == 0)
    raise(SIGUSR1);
  else
    exit(LEFT);
}

static void on_begin(void *user, const offload_record_t *record, void **data) {
  (void)user, (void)record, (void)data;
  reach_point();
}

static void on_record(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)data;
  if (record->kind != OFFLOAD_KIND_DEVICE_INIT)
    reach_point();
}

static int take_tour(void) {
  const offload_profiler_config_t profiler = {
      .struct_size = sizeof profiler, .on_begin = on_begin, .on_record = on_record};
  CHECK(signal(SIGUSR1, leave) != SIG_ERR && !atexit(at_exit) && !profiler_attach(&profiler, NULL));
  tour();
  const int status = points_left > 0 ? NO_SUCH_POINT : TOURED;
  points_left = 0;
  return status;
}

int main(int count, char **arguments) {
  CHECK(count == 2);
  way = arguments[1];
  has_ended =
      mmap(NULL, sizeof *has_ended, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const int expected = strcmp(way, "exit") == 0 || strcmp(way, "signal") == 0 ? LEFT : TOURED;
  for (int point = 1;; point++) {
    points_left = point, *has_ended = 0;
    const pid_t child = fork();
    if (child == 0)
      return take_tour();
    const int status = status_of(child);
    CHECK(*has_ended && (status == expected || status == NO_SUCH_POINT));
    if (status == NO_SUCH_POINT)
      return printf("%d points\n", point - 1) < 0;
  }
}

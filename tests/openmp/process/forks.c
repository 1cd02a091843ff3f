/* A forked child goes on with the host's devices as its parent has left them. A GPU's driver starts
 * at its first use, and does not survive a fork after that, as the child is then told. */

// ON: ours all, stock 22
// RUN: build
// RUN: run ./forks
// RUN: expect 0 .

// ON: ours 22 cuda hip
// RUN: build
// RUN: run ./forks refused
// RUN: expect 2 '^offload: error: .*belongs to the parent of this process'

#include "../check.h"

#include <omp.h>

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma omp begin declare target
int total;

/* Returns how often it has been called on this device. */
static int count_call(void) {
  static int calls;
  return ++calls;
}
#pragma omp end declare target

static int table[2] = {1, 2}, *block, generation;

static void run_region(void) {
  int value = 1;
#pragma omp target map(value)
  value++;
  CHECK(value == 2);
}

static void do_nothing(void) {}

static int status_of_child(void (*work)(void)) {
  int status;
  const pid_t child = fork();
  if (child == 0) {
    work();
    exit(0);
  }
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  return status;
}

static void change_the_devices_data(void) {
  int calls, *own = block;
#pragma omp target is_device_ptr(own) map(from : calls)
  {
    calls = count_call();
    total += 10, table[0] += 100;
    *own = calls == 1 ? 7 : *own + 1;
  }
  CHECK(calls == ++generation);
}

static void check_the_devices_data(void) {
  int kept;
#pragma omp target update from(total)
#pragma omp target exit data map(from : table)
  CHECK(!omp_target_memcpy(&kept, block, sizeof kept, 0, 0, omp_get_initial_device(), 0));
  CHECK(total == 10 * generation && table[0] == 1 + 100 * generation && kept == 6 + generation);
  CHECK(!omp_target_is_present(table, 0));
  omp_target_free(block, 0);
}

static void use_what_was_inherited(void) {
  change_the_devices_data();
  if (generation == 2)
    CHECK(status_of_child(use_what_was_inherited) == 0);
  check_the_devices_data();
}

static void refuse_child(void) {
  const int status = status_of_child(run_region);
  CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

int main(int count, char **arguments) {
  (void)arguments;
  if (count > 1) {
    CHECK(status_of_child(run_region) == 0);
    CHECK(omp_get_num_devices() > 0);
    refuse_child();
    run_region();
    CHECK(status_of_child(do_nothing) == 0);
    refuse_child();
    run_region();
    return 0;
  }
  CHECK(status_of_child(run_region) == 0);
  CHECK(omp_get_num_devices() > 0 && status_of_child(run_region) == 0);
  block = omp_target_alloc(sizeof *block, 0);
#pragma omp target enter data map(to : table)
  change_the_devices_data();
  CHECK(status_of_child(do_nothing) == 0 && status_of_child(use_what_was_inherited) == 0);
  check_the_devices_data();
  return 0;
}

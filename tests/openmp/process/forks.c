/* Forks three times: before any construct, and then for a child with none and a child with one. */

// ON: ours all
// RUN: build
// RUN: run ./forks
// RUN: expect 1 '^offload: '
// RUN: expect 1 'forks.c:[0-9]+: .*belongs to the parent of this process$'

#include "../check.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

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

int main(void) {
  CHECK(status_of_child(run_region) == 0);
  run_region();
  CHECK(status_of_child(do_nothing) == 0);
  const int refused = status_of_child(run_region);
  CHECK(WIFSIGNALED(refused) && WTERMSIG(refused) == SIGABRT);
  run_region();
  return 0;
}

/* The workers in the life of a program. The argument names what the program does. */

// ON: ours 22
// RUN: build
// RUN: run_sanitized ./process prints
// RUN: same "host 1,kernel on 2 of 4,host 2" "$(lines '^(host|kernel)' | paste -sd,)"
// RUN: sanitize -- ./process exits
// RUN: same 7 "$status"
// RUN: expect 1 '^last words$'
// RUN: run_sanitized ./process waits
// RUN: run_sanitized ./process handles
// RUN: run_sanitized ./process crowds

// ON: ours 22
// RUN: build
// RUN: for end in crashes aborts dies; do
// RUN:   sanitize -- ./process $end
// RUN:   same 134 "$status"
// RUN:   filecheck "${end^^}"
// RUN: done

// A worker ends with its program, though it is in a kernel and a child of the program lives on.
// ON: ours 22
// RUN: build
// RUN: sanitize -- ./process abandons
// RUN: same 137 "$status"
// RUN: read -r worker child <<<"$(sed -n 's/^processes //p' out)"
// RUN: is_running() { grep -qs '^State:.[^Z]' "/proc/$1/status"; }
// RUN: for _ in {1..600}; do if is_running "$worker"; then sleep 0.1; fi; done
// RUN: states=$(for pid in "$worker" "$child"; do is_running "$pid" && echo runs || echo ended; done)
// RUN: kill "$child"
// RUN: same "ended runs" "${states/$'\n'/ }"

#include "../check.h"

#include <omp.h>

#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int worker(void) {
  int process = 0;
#pragma omp target map(from : process)
  process = getpid();
  CHECK(process != getpid());
  return process;
}

static void prints(void) {
  printf("host 1\n");
#pragma omp target device(2)
  printf("kernel on %d of %d\n", omp_get_device_num(), omp_get_num_devices());
  printf("host 2\n");
}

static void exits(void) {
#pragma omp target
  printf("last words\n"), exit(7);
}

static void waits(void) {
  worker();
  CHECK(wait(NULL) == -1);
}

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, signal); }

/* The program's own faults still reach its own handler. */
static void handles(void) {
  static int *volatile nowhere;
  signal(SIGSEGV, recover);
  worker();
  if (sigsetjmp(recovery, 1) == 0)
    exit(*nowhere + 1);
}

/* More mappings than Linux has memory maps for, and one kernel that touches a third of them. */
static void crowds(void) {
  enum { COUNT = 100000 };
  static int cells[COUNT], *there[COUNT];
  long sum = 0;
  for (int i = 0; i < COUNT; i++) {
    cells[i] = 1;
#pragma omp target enter data map(to : cells[i : 1])
    there[i] = omp_get_mapped_ptr(&cells[i], 0);
  }
#pragma omp target map(to : there) map(tofrom : sum)
  for (int i = 0; i < COUNT; i += 3)
    sum += *there[i];
  CHECK(sum == COUNT / 3 + 1);
  for (int i = 0; i < COUNT; i++) {
#pragma omp target exit data map(release : cells[i : 1])
  }
}

static void crashes(void) {
  const long address = 16;
  // CRASHES: error: target at {{.*}}process.c:[[@LINE+1]]: {{.*}} crashed at {{.*}}process.c:[[@LINE+2]]
#pragma omp target
  *(volatile int *)address = 1; // NOLINT: the crash
}

static void aborts(void) {
  // ABORTS: error: target at {{.*}}process.c:[[@LINE+1]]: {{.*}} crashed{{.*}}: Aborted
#pragma omp target
  abort();
}

static void dies(void) {
  // DIES: error: target at {{.*}}process.c:[[@LINE+1]]: {{.*}} worker process has ended
#pragma omp target
  raise(SIGKILL);
}

static void abandons(void) {
  const int program = getpid(), own = worker(), child = fork();
  if (child == 0) {
    sleep(120);
    _exit(0);
  }
  printf("processes %d %d\n", own, child);
#pragma omp target
  for (kill(program, SIGKILL);;)
    pause();
}

int main(int count, char **arguments) {
#define DEED(name)                                                                                 \
  {                                                                                                \
    #name, name                                                                                    \
  }
  const struct {
    const char *name;
    void (*run)(void);
  } deeds[] = {DEED(prints), DEED(waits), DEED(handles),  DEED(crowds), DEED(crashes),
               DEED(aborts), DEED(dies),  DEED(abandons), DEED(exits)};
  CHECK(count == 2);
  for (size_t i = 0; i < sizeof deeds / sizeof *deeds; i++)
    if (strcmp(arguments[1], deeds[i].name) == 0)
      return deeds[i].run(), 0;
  return 2;
}

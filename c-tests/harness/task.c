#include "task.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static void *run_task(void *argument) {
  task_t *task = argument;
  task->id = gettid();
  task->body();
  task->is_done = true;
  return NULL;
}

void start_task(task_t *task, void (*body)(void)) {
  *task = (task_t){.body = body};
  task->thread = spawn(run_task, task);
}

static bool is_asleep(int thread) {
  char text[128];
  snprintf(text, sizeof text, "/proc/self/task/%d/stat", thread);
  const int file = open(text, O_RDONLY);
  if (file < 0)
    return false;
  const ssize_t size = read(file, text, sizeof text - 1);
  close(file);
  text[size < 0 ? 0 : size] = '\0';
  return strstr(text, ") S ");
}

void await_stuck(const task_t *task) {
  enum { LOOKS_ASLEEP = 10, MOST_LOOKS = 5000 };
  /* The second bound is for a thread that waits by spinning. */
  for (int asleep = 0, looks = 0; !task->is_done && asleep < LOOKS_ASLEEP && looks < MOST_LOOKS;
       looks++) {
    pause_briefly();
    asleep = is_asleep(task->id) ? asleep + 1 : 0;
  }
}

void finish_task(task_t *task) { join(task->thread); }

/* Shared with the children. */
static struct {
  char where[64];
  bool was_missed;
} *outcome;
static int trap_number;
static atomic_int passes;
static atomic_bool is_parked, is_released;

int for_each_trap(void (*body)(void)) {
  outcome = mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(outcome != MAP_FAILED);
  for (trap_number = 1; !outcome->was_missed; trap_number++) {
    const int status = in_child(body);
    if (status != 0)
      printf("at trap %d, %s\n", trap_number, outcome->where);
    EQUAL(status, 0);
  }
  return trap_number - 2;
}

bool is_trap_reached(void) { return ++passes == trap_number; }

void pass_trap(const char *where) {
  if (is_trap_reached()) {
    snprintf(outcome->where, sizeof outcome->where, "%s", where);
    is_parked = true;
    AWAIT(is_released);
  }
}

void await_trapped(task_t *task) {
  AWAIT(is_parked || task->is_done);
  if (!is_parked) {
    finish_task(task);
    end_traps();
  }
}

void release_trap(void) { is_released = true; }

void end_traps(void) {
  outcome->was_missed = true;
  _exit(0);
}

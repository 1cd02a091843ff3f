/* The instructions that each hook takes with no profiler, beyond those of an empty call. They are
 * counted by single-stepping. */

#include "measure.h"
#include "peers.h"

#include <offload.h>

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int (*hook_t)(const void *);

static long count_steps(hook_t hook, const void *argument) {
  const pid_t child = fork();
  if (child == 0) {
    profiler_wanted(OFFLOAD_KIND_KERNEL); /* Each process resolves its default profiler once. */
    hook(argument);
    MUST(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
    raise(SIGSTOP);
    hook(argument);
    _exit(0);
  }
  long steps = 0;
  for (int status; waitpid(child, &status, 0) == child && WIFSTOPPED(status); steps++)
    MUST(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL));
  MUST(steps == 0);
  return steps;
}

static void print_extra(void (*hook)(void), const void *argument) {
  printf("%ld\n", count_steps((hook_t)hook, argument) - count_steps(empty_call, argument));
}

static offload_record_t record = {.struct_size = sizeof record, .kind = OFFLOAD_KIND_KERNEL};

WORK(wanted) { print_extra((void (*)(void))profiler_wanted, (void *)OFFLOAD_KIND_KERNEL); }
WORK(begin) { print_extra((void (*)(void))profiler_begin, &record); }
WORK(end) { print_extra((void (*)(void))profiler_end, &record); }
WORK(report) { print_extra((void (*)(void))profiler_report, &record); }

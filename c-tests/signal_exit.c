/* Under tracing, a signal handler calls `exit` while its thread holds a lock. */

#include "device.h"

#include <malloc.h>
#include <signal.h>
#include <unistd.h>

static char trace[] = "/tmp/offload-test-XXXXXX";
static int operations;

/* NOLINTNEXTLINE(bugprone-signal-handler): programs do this, though they should not. */
static void exit_now(int signal) { exit(signal == SIGALRM ? 3 : 1); }

static ssize_t interrupt(void *cookie, const char *text, size_t size) {
  static bool has_raised;
  (void)cookie, (void)text;
  if (!has_raised) {
    has_raised = true;
    raise(SIGALRM);
  }
  return (ssize_t)size;
}

static _Thread_local bool raises_in_large_malloc;

/* The recorder takes a zeroed buffer of 64 KiB while it holds the lock of its list. An optimised
 * build gets it from calloc. */
static void raise_if_buffer(size_t size) {
  if (raises_in_large_malloc && size == 64 << 10)
    raise(SIGALRM);
}

void *malloc(size_t size) {
  void *__libc_malloc(size_t); /* NOLINT(bugprone-reserved-identifier): glibc's own name */
  raise_if_buffer(size);
  return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
  void *__libc_calloc(size_t, size_t); /* NOLINT(bugprone-reserved-identifier): glibc's own name */
  raise_if_buffer(nmemb * size);
  return __libc_calloc(nmemb, size);
}

static void exit_within_the_recorder(void) {
  setenv("OFFLOAD_TRACE", trace, 1);
  signal(SIGALRM, exit_now);
  const rig_t rig = open_device(0);
  offload_kernel_t count = find_kernel(load_kernels(&rig), "count");
  raises_in_large_malloc = true;
  for (int i = 0; i < 100000; i++)
    OK(offload_kernel_run(count, &SIZED(offload_launch_t)));
}

static void exit_within_malloc(void) {
  setenv("OFFLOAD_TRACE", trace, 1);
  signal(SIGALRM, exit_now);
  const rig_t rig = open_device(0);
  offload_kernel_t count = find_kernel(load_kernels(&rig), "count");
  for (int i = 0; i < operations; i++)
    OK(offload_kernel_run(count, &SIZED(offload_launch_t)));
  /* malloc_stats prints with the main arena locked. */
  stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = interrupt});
  setvbuf(stderr, NULL, _IONBF, 0);
  malloc_stats();
}

static int count_in_trace(const char *words) {
  size_t size;
  const char *text = (const char *)read_file(trace, &size), *end = text + size;
  int count = 0;
  while ((text = memmem(text, (size_t)(end - text), words, strlen(words))))
    count++, text++;
  return count;
}

TEST(the_trace_is_whole_if_the_lock_is_the_recorders) {
  EQUAL(close(mkstemp(trace)), 0);
  EQUAL(in_child(exit_within_the_recorder), 3);
  CHECK(count_in_trace("\"cat\":\"kernel\"") > 100);
  EQUAL(count_in_trace("\"name\":\"exit\""), 1);
  EQUAL(unlink(trace), 0);
}

TEST(the_trace_is_whole_if_the_lock_is_mallocs) {
  EQUAL(close(mkstemp(trace)), 0);
  for (operations = 1; operations <= 10000; operations *= 10) {
    EQUAL(in_child(exit_within_malloc), 3);
    EQUAL(count_in_trace("\"cat\":\"kernel\""), operations);
    EQUAL(count_in_trace("\"name\":\"exit\""), 1);
    EQUAL(unlink(trace), 0);
  }
}

TEST(the_process_ends_even_if_the_writer_needs_that_lock) {
  EQUAL(close(mkstemp(trace)), 0);
  EQUAL(mallopt(M_ARENA_MAX, 1), 1);
  operations = 1000;
  EQUAL(in_child(exit_within_malloc), 3);
  EQUAL(unlink(trace), 0);
}

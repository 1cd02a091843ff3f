#include "test.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_TESTS = 64, MAX_THREADS = 256 };

static struct {
  const char *name;
  void (*body)(void);
} tests[MAX_TESTS];
static int test_count;
static int real_stderr = STDERR_FILENO, capture;

void add_test(const char *name, void (*body)(void)) {
  CHECK(test_count < MAX_TESTS);
  tests[test_count].name = name;
  tests[test_count++].body = body;
}

void fail(const char *file, int line, const char *what) {
  fflush(stdout);
  dprintf(real_stderr, "%s:%d: failed: %s\n", file, line, what);
  _exit(1);
}

void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected) {
  if (actual != expected) {
    dprintf(real_stderr, "got %lld, not %lld\n", (long long)actual, (long long)expected);
    fail(file, line, what);
  }
}

void check_status(const char *file, int line, const char *what, offload_status_t actual,
                  offload_status_t expected) {
  if (actual != expected) {
    dprintf(real_stderr, "got \"%s\", not \"%s\"; the last message: %s\n",
            offload_status_name(actual), offload_status_name(expected), offload_last_error());
    fail(file, line, what);
  }
}

void check_contains(const char *file, int line, const char *text, const char *part) {
  if (!strstr(text, part)) {
    dprintf(real_stderr, "the text is \"%s\"\n", text);
    fail(file, line, part);
  }
}

static timer_t deadline;
static bool has_deadline;

void allow_seconds(long seconds) {
  const struct itimerspec once = {.it_value = {.tv_sec = seconds}};
  CHECK(!has_deadline || timer_settime(deadline, 0, &once, NULL) == 0);
}

static long hang_seconds(void) { return strtol(getenv("TEST_HANG_SECONDS") ?: "120", NULL, 10); }

/* By SIGKILL, since the threads that are left may block every other signal. */
static void start_deadline(void) {
  struct sigevent kill = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
  CHECK(timer_create(CLOCK_MONOTONIC, &kill, &deadline) == 0);
  has_deadline = true;
  allow_seconds(hang_seconds());
}

int in_child(void (*body)(void)) {
  fflush(NULL);
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    start_deadline();
    body();
    exit(0);
  }
  int status;
  /* The child has a deadline of its own, and the one who hangs should be the one to be named. */
  allow_seconds(0);
  CHECK(waitpid(child, &status, 0) == child);
  allow_seconds(hang_seconds());
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

pthread_t spawn(void *(*body)(void *), void *argument) {
  pthread_t thread;
  EQUAL(pthread_create(&thread, NULL, body, argument), 0);
  return thread;
}

void join(pthread_t thread) { EQUAL(pthread_join(thread, NULL), 0); }

typedef struct {
  pthread_t thread;
  void (*body)(int);
  int number;
} numbered_t;

static void *run_numbered(void *argument) {
  const numbered_t *numbered = argument;
  numbered->body(numbered->number);
  return NULL;
}

void on_threads(int count, void (*body)(int number)) {
  numbered_t threads[MAX_THREADS];
  CHECK(count <= MAX_THREADS);
  for (int i = 0; i < count; i++) {
    threads[i] = (numbered_t){.body = body, .number = i};
    threads[i].thread = spawn(run_numbered, &threads[i]);
  }
  for (int i = 0; i < count; i++)
    join(threads[i].thread);
}

void pause_briefly(void) { usleep(200); }

void capture_stderr(void) {
  real_stderr = dup(STDERR_FILENO);
  capture = memfd_create("stderr", 0);
  CHECK(real_stderr >= 0 && capture >= 0 && dup2(capture, STDERR_FILENO) >= 0);
}

const char *captured_stderr(void) {
  static char text[4096];
  const ssize_t size = pread(capture, text, sizeof text - 1, 0);
  CHECK(size >= 0 && dup2(real_stderr, STDERR_FILENO) >= 0);
  text[size] = '\0';
  return text;
}

uint32_t pick(uint64_t *state, uint32_t bound) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(((*state >> 32) * bound) >> 32);
}

long process_status(const char *field) {
  char text[4096] = "";
  const int file = open("/proc/self/status", O_RDONLY);
  CHECK(file >= 0 && read(file, text, sizeof text - 1) > 0 && close(file) == 0);
  const char *line = strstr(text, field);
  CHECK(line);
  return strtol(line + strlen(field) + 1, NULL, 10);
}

const unsigned char *read_file(const char *path, size_t *size) {
  struct stat status;
  const int file = open(path, O_RDONLY);
  if (file < 0 || fstat(file, &status) != 0)
    fail(HERE, path);
  *size = status.st_size;
  const unsigned char *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, file, 0);
  CHECK(bytes != MAP_FAILED && close(file) == 0);
  return bytes;
}

bool is_instrumented(void) { return getenv("TEST_INSTRUMENTED") != NULL; }

void skip_leak_check(void) { CHECK(!is_instrumented() || execlp("true", "true", NULL) == 0); }

void skip_if_instrumented(const char *why) {
  if (is_instrumented()) {
    printf("SKIPPED under this tool, which %s:\n", why);
    exit(0);
  }
}

int main(int argc, char **argv) {
  int failures = 0;
  /* Under a memory checker the host's cache is off by default, and these runs are to check it. */
  if (is_instrumented())
    setenv("OFFLOAD_CACHE_BUDGET", "256M", 0);
  for (int i = 0; i < test_count; i++) {
    if (argc == 1) {
      const int status = in_child(tests[i].body);
      printf(status == 0 ? "ok      %s\n" : "FAILED  %s (status %d)\n", tests[i].name, status);
      failures += status != 0;
    } else if (strcmp(argv[1], tests[i].name) == 0) {
      start_deadline();
      tests[i].body();
      return 0;
    }
  }
  CHECK(argc == 1 && test_count > 0);
  return failures != 0;
}

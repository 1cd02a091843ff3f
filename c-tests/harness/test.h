/* A small test harness. Each test runs in a process of its own, so it starts with a library that
 * has never been called, and may change the environment first. `PROGRAM NAME` runs just one. */

#pragma once

#include <offload.h>

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TEST(name)                                                                                 \
  static void name(void);                                                                          \
  __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); }             \
  static void name(void)

#define HERE __FILE__, __LINE__
#define CHECK(condition) ((condition) ? (void)0 : fail(HERE, #condition))
#define EQUAL(actual, expected) check_equal(HERE, #actual, (int64_t)(actual), (int64_t)(expected))
#define OK(call) check_status(HERE, #call, call, OFFLOAD_OK)
#define FAILS(error, call) check_status(HERE, #call, call, OFFLOAD_ERROR_##error)
#define CONTAINS(text, part) check_contains(HERE, text, part)
/* The thread's last message has these words. */
#define SAYS(words) CONTAINS(offload_last_error(), words)

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define SIZED(type, ...) ((type){.struct_size = sizeof(type), __VA_ARGS__})

void add_test(const char *name, void (*body)(void));
__attribute__((noreturn)) void fail(const char *file, int line, const char *what);
void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void check_status(const char *file, int line, const char *what, offload_status_t actual,
                  offload_status_t expected);
void check_contains(const char *file, int line, const char *text, const char *part);

/* Runs `body` in a forked child, and gives its exit status, or 128 plus its signal. */
int in_child(void (*body)(void));
/* This process is killed that long from now, in place of TEST_HANG_SECONDS; with 0, never. */
void allow_seconds(long seconds);
pthread_t spawn(void *(*body)(void *), void *argument);
void join(pthread_t thread);
/* Runs `body` on `count` threads at once; each gets its number. */
void on_threads(int count, void (*body)(int number));
/* Gives other threads a turn. A test that waits for ever is ended by the harness. */
void pause_briefly(void);
#define AWAIT(condition)                                                                           \
  while (!(condition))                                                                             \
  pause_briefly()

/* From now on stderr goes to a buffer, which `captured_stderr` gives, and ends. */
void capture_stderr(void);
const char *captured_stderr(void);

/* A number below `bound`, from a seeded sequence. */
uint32_t pick(uint64_t *state, uint32_t bound);
/* A field of /proc/self/status, such as "Threads" or "VmRSS" (in KiB). */
long process_status(const char *field);
/* A file's bytes, which last until the process ends. */
const unsigned char *read_file(const char *path, size_t *size);
/* True under valgrind or a sanitizer, whose own threads and memory spoil some measurements. */
bool is_instrumented(void);
/* Ends an instrumented child of a fork, which abandons its parent's state on purpose. */
void skip_leak_check(void);
/* Ends a test that cannot run under valgrind or a sanitizer, and says so. */
void skip_if_instrumented(const char *why);

#ifdef __cplusplus
}
#endif

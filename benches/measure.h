/* What the benchmark programs share. Each runs as `PROGRAM WORK [NUMBER [FILE]]`, does one kind of
 * work, and prints one cost. scripts/benches pairs them up. */

#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WORK(name)                                                                                 \
  static void name(long number, const char *file);                                                 \
  __attribute__((constructor)) static void add_##name(void) { add_work(#name, name); }             \
  static void name(__attribute__((unused)) long number, __attribute__((unused)) const char *file)

/* Any call that returns 0 or null on success. */
#define MUST(call) (__builtin_expect(!(call), 1) ? (void)0 : give_up(#call))

void add_work(const char *name, void (*work)(long number, const char *file));
__attribute__((noreturn)) void give_up(const char *what);
double seconds_now(void);
const void *map_file(const char *path, size_t *size);

/* Has `threads` threads call `batch`, which does `per_batch` operations, for a tenth of a second.
 * It prints the nanoseconds that one operation takes of a core. With BENCH_DRIVER_CALLS set it
 * prints the no-op driver's calls for one operation instead. */
void measure(long threads, long per_batch, void (*batch)(void));

/* The sizes that the allocation rows go through: 256 B to 16 MB, by fours. */
enum { ALLOCATION_SIZES = 9, BATCH = 1000 };
static inline size_t allocation_size(int index) { return (size_t)256 << 2 * index; }

#ifdef __cplusplus
}
#endif

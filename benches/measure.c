#include "measure.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_WORKS = 32, MAX_THREADS = 256, WARM_UP_US = 30000, RUN_US = 100000 };

static struct {
  const char *name;
  void (*run)(long, const char *);
} works[MAX_WORKS];
static int work_count;

void add_work(const char *name, void (*work)(long, const char *)) {
  works[work_count].name = name;
  works[work_count++].run = work;
}

void give_up(const char *what) {
  fprintf(stderr, "failed: %s\n", what);
  _exit(1);
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

const void *map_file(const char *path, size_t *size) {
  struct stat status;
  const int file = open(path, O_RDONLY);
  MUST(file < 0 || fstat(file, &status));
  *size = status.st_size;
  const void *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
  MUST(bytes == MAP_FAILED);
  return bytes;
}

typedef struct {
  _Alignas(128) pthread_t thread;
  void (*batch)(void);
  int core;
  atomic_long batches;
} runner_t;

static atomic_bool is_over;
static cpu_set_t allowed;

/* Threads are pinned, or the scheduler may leave two on one core, where they never contend. */
static void *run(void *argument) {
  runner_t *runner = argument;
  cpu_set_t own;
  CPU_ZERO(&own);
  for (int core = 0, passed = 0; core < CPU_SETSIZE; core++)
    if (CPU_ISSET(core, &allowed) && passed++ == runner->core)
      CPU_SET(core, &own);
  MUST(sched_setaffinity(0, sizeof own, &own));
  while (!is_over) {
    runner->batch();
    runner->batches++;
  }
  return NULL;
}

static long batches_of(const runner_t *runners, long threads) {
  long batches = 0;
  for (long i = 0; i < threads; i++)
    batches += runners[i].batches;
  return batches;
}

static void count_driver_calls(long per_batch, void (*batch)(void)) {
  long (*calls)(void) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "noop_driver_calls");
  MUST(!calls);
  batch();
  const long before = calls();
  batch();
  printf("%.1f\n", (double)(calls() - before) / (double)per_batch);
}

void measure(long threads, long per_batch, void (*batch)(void)) {
  if (getenv("BENCH_DRIVER_CALLS"))
    return count_driver_calls(per_batch, batch);
  static runner_t runners[MAX_THREADS];
  MUST(threads > MAX_THREADS || sched_getaffinity(0, sizeof allowed, &allowed));
  const long cores = threads < CPU_COUNT(&allowed) ? threads : CPU_COUNT(&allowed);
  for (long i = 0; i < threads; i++) {
    runners[i] = (runner_t){.batch = batch, .core = (int)(i % cores)};
    MUST(pthread_create(&runners[i].thread, NULL, run, &runners[i]));
  }
  usleep(WARM_UP_US);
  /* From the end of one batch to the end of another, so that long batches count rightly. */
  long counts[2];
  double times[2];
  for (int i = 0; i < 2; i++) {
    usleep(i * RUN_US);
    for (const long seen = batches_of(runners, threads); batches_of(runners, threads) == seen;)
      usleep(20);
    counts[i] = batches_of(runners, threads);
    times[i] = seconds_now();
  }
  is_over = true;
  for (long i = 0; i < threads; i++)
    pthread_join(runners[i].thread, NULL);
  const long operations = (counts[1] - counts[0]) * per_batch;
  printf("%.2f\n", (times[1] - times[0]) * 1e9 * (double)cores / (double)operations);
}

int main(int argc, char **argv) {
  for (int i = 0; i < work_count && argc > 1; i++) {
    if (strcmp(argv[1], works[i].name) == 0) {
      works[i].run(argc > 2 ? strtol(argv[2], NULL, 10) : 1, argc > 3 ? argv[3] : "");
      return 0;
    }
  }
  give_up("no such work");
}

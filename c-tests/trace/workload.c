/* A plugin with a made-up device, which reports known work in the ways that a program can end.
 *
 * Usage: workload SCENARIO [NUMBER...] */

#include <offload.h>

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_THREADS = 256, FEW = 100 };

static int32_t device;
static const char *own_path;
static long numbers[2];

static void check(offload_status_t status) {
  if (status != OFFLOAD_OK) {
    fprintf(stderr, "workload: %s\n", offload_last_error());
    _exit(1);
  }
}

static void run_kernels(const char *name, long count) {
  for (long i = 0; i < count; i++) {
    offload_record_t record = {.struct_size = sizeof record,
                               .kind = OFFLOAD_KIND_KERNEL,
                               .device = device,
                               .stream = (uint64_t)gettid() % 8 + 1,
                               .name = name};
    check(profiler_begin(&record));
    check(profiler_end(&record));
  }
}

/* Reports work that ran between two microseconds of a fixed schedule. */
static void report(uint64_t from_us, uint64_t to_us, offload_record_t record) {
  static uint64_t origin;
  origin = origin ? origin : profiler_now();
  record.struct_size = sizeof record;
  record.device = device;
  record.start_ns = origin + from_us * 1000;
  record.end_ns = origin + to_us * 1000;
  check(profiler_report(&record));
}

static void count_record(void *count, const offload_record_t *record, void *data) {
  (void)record, (void)data;
  ++*(atomic_int *)count;
}

static void schedule(void) {
  typedef offload_record_t work;
  static atomic_int kernels;
  static char blocks[3];
  const offload_profiler_config_t other = {.struct_size = sizeof other,
                                           .user = &kernels,
                                           .kinds = OFFLOAD_KIND_KERNEL,
                                           .on_record = count_record};
  check(profiler_attach(&other, NULL));

  report(0, 1, (work){.kind = OFFLOAD_KIND_ALLOC, .address = &blocks[0], .size = 4000});
  report(1, 2, (work){.kind = OFFLOAD_KIND_ALLOC, .address = &blocks[1], .size = 1000});
  work pinned = {.kind = OFFLOAD_KIND_ALLOC, .address = &blocks[2], .size = 512};
  pinned.memory_kind = OFFLOAD_MEMORY_PINNED;
  report(2, 3, pinned);
  report(3, 8, (work){.kind = OFFLOAD_KIND_LOAD, .size = 2048});
  report(9, 9, (work){.kind = OFFLOAD_KIND_POOL, .name = "streams", .size = 2});
  work copy = {.kind = OFFLOAD_KIND_TRANSFER, .stream = 1, .size = 4000};
  copy.direction = OFFLOAD_COPY_TO_DEVICE;
  report(10, 14, copy);
  report(14, 16, (work){.kind = OFFLOAD_KIND_FILL, .stream = 2, .size = 1000});
  work kernel = {.kind = OFFLOAD_KIND_KERNEL, .stream = 1, .name = "_Z5saxpyifPf", .grid = {16}};
  report(20, 30, kernel);
  report(30, 60, kernel);
  report(50, 70, (work){.kind = OFFLOAD_KIND_KERNEL, .stream = 2, .name = "reduce"});
  copy.direction = OFFLOAD_COPY_TO_HOST;
  report(70, 78, copy);
  report(15, 79, (work){.kind = OFFLOAD_KIND_SYNCHRONIZE, .stream = 1});
  report(79, 80, (work){.kind = OFFLOAD_KIND_FREE, .address = &blocks[2]});
  report(80, 81, (work){.kind = OFFLOAD_KIND_FREE, .address = &blocks[0]});
  report(82, 83, (work){.kind = OFFLOAD_KIND_ALLOC, .status = OFFLOAD_ERROR_OUT_OF_MEMORY});
  printf("the other profiler saw %d kernels\n", (int)kernels);
}

static void odd_names(void) {
  run_kernels("say \"hi\" \\", 1);
  run_kernels("line\nbreak\x1b[2J", 1);
  run_kernels("bad \xff\xc3", 1);
  run_kernels("größe", 1);
}

static void *flood_one(void *unused) {
  run_kernels("flood", numbers[1]);
  return unused;
}

static long peak_kib(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

/* Takes the number of threads and of kernels on each, and prints the peak memory in KiB. */
static void flood(void) {
  pthread_t threads[MAX_THREADS];
  const long count = numbers[0] < MAX_THREADS ? numbers[0] : MAX_THREADS;
  for (long i = 0; i < count; i++)
    pthread_create(&threads[i], NULL, flood_one, NULL);
  for (long i = 0; i < count; i++)
    pthread_join(threads[i], NULL);
  check(profiler_flush(0));
  printf("%ld\n", peak_kib());
}

static bool reports_late;

static void in_exit_handler(void) {
  if (reports_late)
    run_kernels("exit handler", FEW);
}

__attribute__((destructor)) static void in_destructor(void) {
  if (reports_late)
    run_kernels("destructor", FEW);
}

static void *stay_idle(void *barrier) {
  run_kernels("idle thread", FEW);
  pthread_barrier_wait(barrier);
  pause();
  return NULL;
}

static void late(void) {
  static pthread_barrier_t barrier;
  pthread_t thread;
  pthread_barrier_init(&barrier, NULL, 2);
  pthread_create(&thread, NULL, stay_idle, &barrier);
  pthread_barrier_wait(&barrier);
  reports_late = true;
}

static void end_main_thread(void) {
  run_kernels("main", FEW);
  pthread_exit(NULL);
}

/* Takes a signal, and dies of it a second after its last kernel. */
static void die(void) {
  run_kernels("before the end", FEW);
  sleep(1);
  raise((int)numbers[0]);
}

static void child(void) { run_kernels("executed", FEW); }

/* The last child begins only when its parent is gone, and holds standard output until it ends. */
static void family(void) {
  run_kernels("parent", FEW);
  if (fork() == 0) {
    run_kernels("forked", FEW);
    exit(0);
  }
  wait(NULL);
  run_kernels("parent", FEW);
  int lifeline[2];
  if (pipe(lifeline) == 0 && fork() == 0) {
    char nothing;
    close(lifeline[1]);
    if (read(lifeline[0], &nothing, 1) == 0)
      execlp(own_path, own_path, "child", (char *)NULL);
    _exit(1);
  }
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {{"schedule", schedule}, {"odd-names", odd_names},
                   {"flood", flood},       {"late", late},
                   {"die", die},           {"end-main-thread", end_main_thread},
                   {"family", family},     {"child", child}};
  own_path = argv[0];
  for (int i = 2; i < argc && i < 4; i++)
    numbers[i - 2] = strtol(argv[i], NULL, 10);
  /* Before the recorder's own handler, so that it runs after that. */
  atexit(in_exit_handler);
  for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(argv[1], scenarios[i].name) == 0) {
      check(profiler_device_add("made-up device", &device));
      scenarios[i].run();
      return 0;
    }
  }
  fprintf(stderr, "usage: workload SCENARIO [NUMBER...]\n");
  return 2;
}

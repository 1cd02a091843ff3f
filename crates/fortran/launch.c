/* The start of a kernel. flang compiles a region as for a GPU: the kernel is the code of one team,
 * and only the launch says how many teams there are. So the kernel's first call starts the teams,
 * and each of them runs the kernel again. */

#include "libomp.h"

#include <stdbool.h>
#include <string.h>

/* The start of the record that the compiler puts into the image for each kernel. */
typedef struct {
  char header[16];
  void (*kernel)(const void *launch, ...);
} entry_t;

/* The launch environment that our runtime passes to an image with __offload_takes_launch. Its other
 * half is `Launch` in device/league.rs of crates/openmp. */
typedef struct {
  uint64_t magic;
  const entry_t *entry;
  /* Zero leaves the number to libomp. A region without a teams construct has -1 or 1. */
  int32_t teams;
  int32_t thread_limit;
  size_t count;
  const uintptr_t *arguments;
} launch_t;

__attribute__((visibility("protected"))) const uint64_t __offload_takes_launch = 0x6f66666c61756e63;

typedef struct {
  char configuration[32];
  location_t *location;
} kernel_environment_t;

enum { RUN_THE_REGION = -1, RETURN_AT_ONCE = 0 };
enum { TIED_TASK = 1, TASK_SIZE = 40 };
/* The host backend launches no kernel with more. */
enum { MOST_ARGUMENTS = 1024 };

#define WORDS_4(at) (at)[0], (at)[1], (at)[2], (at)[3]
#define WORDS_16(at) WORDS_4(at), WORDS_4((at) + 4), WORDS_4((at) + 8), WORDS_4((at) + 12)
#define WORDS_64(at) WORDS_16(at), WORDS_16((at) + 16), WORDS_16((at) + 32), WORDS_16((at) + 48)
#define WORDS_256(at) WORDS_64(at), WORDS_64((at) + 64), WORDS_64((at) + 128), WORDS_64((at) + 192)

/* On 64-bit Linux a function may ignore trailing integer arguments, so one call fits every kernel.
 */
static void run_team(int32_t *global_thread, int32_t *local_thread, void *data) {
  (void)global_thread, (void)local_thread;
  const launch_t *launch = data;
  uintptr_t words[MOST_ARGUMENTS] = {0};
  memcpy(words, launch->arguments, launch->count * sizeof *words);
  launch->entry->kernel(NULL, WORDS_256(words), WORDS_256(words + 256), WORDS_256(words + 512),
                        WORDS_256(words + 768));
}

/* A league would hold the one team to the number of cores, whatever num_threads asks for. */
static void run_single_team(location_t *location, int32_t thread, launch_t *launch) {
  /* The region's barriers and loops must not bind to a parallel region of the host. */
  const bool is_nested = omp_get_level() > 0;
  if (is_nested)
    __kmpc_serialized_parallel(location, thread);
  /* The thread limit belongs to the current task, and so ends with this one. */
  task_t *task = __kmpc_omp_task_alloc(location, thread, TIED_TASK, TASK_SIZE, 0, NULL);
  __kmpc_omp_task_begin_if0(location, thread, task);
  if (launch->thread_limit > 0)
    __kmpc_set_thread_limit(location, thread, launch->thread_limit);
  run_team(NULL, NULL, launch);
  __kmpc_omp_task_complete_if0(location, thread, task);
  if (is_nested)
    __kmpc_end_serialized_parallel(location, thread);
}

/* A team passes null. Other runtimes pass null, all ones or a record of their own, and the kernel
 * then runs as one team. */
int32_t __kmpc_target_init(const kernel_environment_t *environment, launch_t *launch) {
  if (!launch || (uintptr_t)launch == UINTPTR_MAX || launch->magic != __offload_takes_launch)
    return RUN_THE_REGION;
  location_t *location = environment->location;
  const int32_t thread = __kmpc_global_thread_num(location);
  if (launch->teams == 0 || launch->teams > 1) {
    __kmpc_push_num_teams(location, thread, launch->teams, launch->thread_limit);
    __kmpc_fork_teams(location, 1, run_team, launch);
  } else {
    run_single_team(location, thread, launch);
  }
  return RETURN_AT_ONCE;
}

void __kmpc_target_deinit(void) {}

/* The second name is for a program that declares the routine itself, without omp_lib. */
int omp_is_initial_device(void) { return 0; }
int omp_is_initial_device_(void) { return 0; }

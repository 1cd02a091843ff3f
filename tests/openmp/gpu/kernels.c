/* Each kind of kernel that a GPU runs, with its result checked. */

// ON: ours all cuda hip
// RUN: build
// RUN: run SIM_PCIE_ATOMICS=0 ./kernels
// RUN: expect 4 '^launch (amdgcn|nvptx).device.(init|fini) grid=1,1,1 block=1,1,1 ' driver.log
// RUN: expect 1 '^launch .*_no_teams_runs_once_l[0-9]+ grid=1,1,1 ' driver.log
// RUN: expect 1 '^launch .*_bare_kernel_runs_l[0-9]+ grid=3,1,1 block=96,1,1 ' driver.log
// RUN: expect 1 '^launch .*_dynamic_shared_memory_l[0-9]+ .* shared=4096 ' driver.log
// RUN: [[ $device == cuda ]] && facts='6912 warps, a tick of 1e-09' || facts='3328 warps, a tick of 1e-08'
// RUN: expect 2 "^device [01]: $facts s$"

// ON: ours 19 22 cuda hip
// RUN: build_unoptimised
// RUN: run ./kernels

// Each mistake that the driver makes on the runtime's behalf fails the check that concerns it.
// ON: ours 22 cuda hip
// RUN: build
// RUN: for case in "block:sums" "environment:digits" "counter:sum =="; do
// RUN:   attempt SIM_SABOTAGE="${case%:*}" ./kernels
// RUN:   ((status != 0))
// RUN:   expect 1 "not so: ${case#*:}"
// RUN: done

// Profilers and OMPT get the device's times. At exit the profiler is detached before the
// destructors run.
// ON: ours 22 cuda hip
// RUN: build
// RUN: build_tool tracing_tool.c
// RUN: run_profiled TOOL_EMI=1 OMP_TOOL_LIBRARIES=./tracing_tool.so ./kernels
// RUN: expect 0 '^profiler (kernel|to-device|to-host) .* timing=host '
// RUN: expect_same "the times of profilers and of OMPT" "$(spans 'profiler (kernel|to-)')" \
// RUN:   "$(comm -12 <(spans 'profiler (kernel|to-)') <(spans 'record (kernel|to-)'))"
// RUN: expect 1 '^finalized with 0 buffers out$'
// RUN: grep -Ff <(fields region 'record begin ' | sed 's/$/ /') out >in_regions
// RUN: expect 29 '^record kernel ' in_regions
// RUN: expect 16 '^record to-host size=8 ' in_regions

// A nowait region's copy back is made after its thread has left it, and is still its own.
// ON: ours 22 cuda hip
// RUN: build
// RUN: run_directly offload run -q --trace trace.json -- ./kernels
// RUN: work_in_ranges trace.json >out
// RUN: expect 12 '^kernel,target nowait,'
// RUN: expect 24 '^transfer,target nowait,'

// A stripped image has only its dynamic symbols.
// ON: ours 22 hip
// RUN: build -Xoffload-linker --strip-all
// RUN: run ./kernels

// At -O0 an image has a client for calls to the host. Unused, it gets no server, whose heap would
// not fit here.
// ON: ours 22 hip
// RUN: build_unoptimised
// RUN: run LIBOMPTARGET_HEAP_SIZE=2G ./kernels

#include "../check.h"

#include <omp.h>

#include <stdint.h>

enum { COUNT = 100000, TEAMS = 7 };
static int numbers[COUNT];

int constructions, host_or_device = 1;
#pragma omp declare target(constructions, host_or_device)

#pragma omp begin declare target device_type(nohost)
__attribute__((constructor)) static void construct(void) { *(volatile int *)&constructions += 1; }
__attribute__((destructor)) static void destruct(void) { *(volatile int *)&constructions = 0; }
#pragma omp end declare target

static void constructors_have_run_once(void) {
#pragma omp target update from(constructions)
  CHECK(constructions == 1);
}

static void a_region_with_no_teams_runs_once(void) {
  int runs = 0;
#pragma omp target map(runs)
  {
#pragma omp atomic
    runs++;
  }
  CHECK(runs == 1);
}

static void all_threads_share_a_loop(int count) {
#pragma omp target teams distribute parallel for map(from : numbers[0 : count])
  for (int i = 0; i < count; i++)
    numbers[i] = i;
  CHECK(numbers[0] == 0 && numbers[count / 2] == count / 2 && numbers[count - 1] == count - 1);
}

/* The optimiser cannot let all threads call this, so its kernel stays generic. */
__attribute__((optnone, noinline)) static int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static void a_main_thread_has_workers(int thread_limit) {
  int sums[TEAMS] = {0};
#pragma omp target teams distribute num_teams(TEAMS) thread_limit(thread_limit) map(sums)
  for (int team = 0; team < TEAMS; team++) {
    int (*volatile opaque)(int) = fibonacci;
    const int first = opaque(20);
#pragma omp parallel for
    for (int i = 0; i < 100; i++) {
#pragma omp atomic
      sums[team] += first + i;
    }
  }
  for (int team = 0; team < TEAMS; team++)
    CHECK(sums[team] == 100 * 6765 + 4950);
}

static void teams_reduce(int teams) {
  long sum = 0;
#pragma omp target teams distribute parallel for num_teams(teams) reduction(+ : sum)
  for (int i = 0; i < COUNT; i++)
    sum += i;
  CHECK(sum == (long)COUNT * (COUNT - 1) / 2);
}

static void a_kernel_allocates(void) {
  int last = 0;
#pragma omp target map(from : last)
  {
    volatile int *block = malloc(1000 * sizeof *block);
    for (int i = 0; i < 1000; i++)
      block[i] = i;
    last = block[999];
    free((void *)block);
  }
  CHECK(last == 999);
}

int where(void) { return host_or_device; }
#pragma omp declare target to(where) indirect

static void a_pointer_leads_to_the_devices_function(void) {
  int (*function)(void) = where, result = 0;
  host_or_device = 2;
#pragma omp target map(from : result)
  result = function();
  CHECK(result == 1);
}

int twice(void) { return 2 * host_or_device; }
int thrice(void) { return 3 * host_or_device; }
#pragma omp declare target to(twice, thrice) indirect

typedef int function_t(void);
#if defined(__NVPTX__) || defined(__AMDGPU__)
function_t *__llvm_omp_indirect_call_lookup(function_t *function);
#define LOOK_UP __llvm_omp_indirect_call_lookup
#else
#define LOOK_UP(function) (function)
#endif

/* These addresses reach the device as plain numbers, so the image must look them up in its table.
 */
static void the_device_translates_a_hosts_function(void) {
  uintptr_t functions[] = {(uintptr_t)thrice, (uintptr_t)where, (uintptr_t)twice};
  int digits = 0;
#pragma omp target map(to : functions) map(digits)
  for (int i = 0; i < 3; i++)
    digits = 10 * digits + LOOK_UP((function_t *)functions[i])();
  CHECK(digits == 312);
}

static void a_kernel_knows_its_device(int device) {
  int number = -1, count = 0;
  double seconds = 0;
#pragma omp target device(device) map(from : number, count, seconds)
  number = omp_get_device_num(), count = omp_get_num_procs(), seconds = omp_get_wtick();
  CHECK(number == device && count > 0 && seconds > 0 && seconds < 1e-3);
  printf("device %d: %d warps, a tick of %g s\n", device, count, seconds);
}

static void a_team_has_dynamic_shared_memory(void) {
  int seen = 0;
#pragma omp target parallel ompx_dyn_cgroup_mem(4096) map(seen)
  {
    int *shared = llvm_omp_target_dynamic_shared_alloc();
    if (omp_get_thread_num() == 0)
      shared[1023] = 5;
#pragma omp barrier
    if (omp_get_thread_num() == omp_get_num_threads() - 1)
      seen = shared[1023];
  }
  CHECK(seen == 5);
}

static void a_bare_kernel_runs(void) {
  int has_run = 0;
#pragma omp target teams ompx_bare num_teams(3) thread_limit(96) map(has_run)
  has_run = 1;
  CHECK(has_run);
}

static void regions_follow_their_dependences(void) {
  long lanes[4] = {0};
  for (int step = 1; step <= 3; step++) {
    for (long *lane = lanes; lane < lanes + 4; lane++) {
#pragma omp target nowait map(lane[0 : 1]) depend(inout : lane[0])
      lane[0] = lane[0] * 10 + step;
    }
  }
#pragma omp taskwait
  CHECK(lanes[0] == 123 && lanes[3] == 123);
}

int main(void) {
  constructors_have_run_once();
  a_region_with_no_teams_runs_once();
  for (int count = 10; count <= COUNT; count *= 10)
    all_threads_share_a_loop(count);
  a_main_thread_has_workers(10);
  a_main_thread_has_workers(192);
  teams_reduce(3);
  teams_reduce(1030);
  a_kernel_allocates();
  a_pointer_leads_to_the_devices_function();
  the_device_translates_a_hosts_function();
  for (int device = 0; device < omp_get_num_devices(); device++)
    a_kernel_knows_its_device(device);
  a_team_has_dynamic_shared_memory();
  a_bare_kernel_runs();
  regions_follow_their_dependences();
  return 0;
}

/* What the runtime asks of a GPU's driver, and how it gets on with a program that uses the driver
 * too. It runs only on the simulated one. With an argument it checks only what our plugin for
 * libomptarget promises too. */

// ON: ours 22 cuda hip
// RUN: build
// RUN: run ./driver_use

// ON: plugin 19 cuda
// RUN: build
// RUN: run_profiled ./driver_use plugin

#include "../../../c-tests/simulator/simulator.h"
#include "../check.h"

#include <omp.h>

#include <dlfcn.h>
#include <sched.h>
#include <stdbool.h>
#include <unistd.h>

enum { COUNT = 1 << 18 };
static float a[COUNT], b[COUNT], c[COUNT];

static void *driver;
static bool is_cuda;

#define SIM(name) ((__typeof__(sim_##name) *)dlsym(driver, "sim_" #name))

static uint64_t calls(const char *cuda, const char *hip) {
  return SIM(calls)(is_cuda ? cuda : hip);
}
static uint64_t launches(void) { return calls("cuLaunchKernel", "hipModuleLaunchKernel"); }

static void three_arrays(void) {
#pragma omp target map(to : a, b) map(from : c)
  c[0] = a[0] + b[0];
}

static void small_items(void) {
  int in = 1, out, own[2] = {2};
#pragma omp target map(to : in) map(from : out) firstprivate(own)
  out = in + own[0];
  CHECK(out == 3);
}

static void a_warm_region_waits_once_and_allocates_nothing(void (*region)(void), int copies_in) {
  const struct {
    const char *cuda, *hip;
    int count;
  } expected[] = {{"cuStreamSynchronize", "hipStreamSynchronize", 1},
                  {"cuEventSynchronize", "hipEventSynchronize", 0},
                  {"cuCtxSynchronize", "hipDeviceSynchronize", 0},
                  {"cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", copies_in},
                  {"cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync", 1},
                  {"cuMemAlloc_v2", "hipMalloc", 0},
                  {"cuMemHostAlloc", "hipHostMalloc", 0},
                  {"cuMemFree_v2", "hipFree", 0},
                  {"cuStreamCreate", "hipStreamCreateWithFlags", 0}};
  for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
    region();
    const uint64_t before = calls(expected[i].cuda, expected[i].hip);
    region();
    CHECK(calls(expected[i].cuda, expected[i].hip) == before + expected[i].count);
  }
}

/* LLVM's runtime does not go through HIP, and so leaves its current device alone. */
static void the_context_stays_current(void) {
  SIM(set_current)(is_cuda ? -1 : 0);
#pragma omp target device(1)
  a[0] = 0;
  CHECK(SIM(current)() == (is_cuda ? 1 : 0));
  omp_target_free(omp_target_alloc(8, 0), 0);
  CHECK(SIM(current)() == 0);
}

/* The simulator ends the program if two streams race for a block. */
static void a_block_is_not_reused_under_the_programs_own_stream(void) {
  void *stream = SIM(stream_create)(0), *block = omp_target_alloc(sizeof a, 0);
  SIM(fill)(0, stream, block, 1, sizeof a);
  omp_target_free(block, 0);
  three_arrays();

#pragma omp target data map(alloc : a) use_device_addr(a)
  SIM(fill)(0, stream, a, 1, sizeof a);
  three_arrays();

#pragma omp target data map(alloc : a)
  SIM(fill)(0, stream, omp_get_mapped_ptr(a, 0), 1, sizeof a);
  three_arrays();

  /* A small item lies in a parcel, which passes to later items. */
  for (int round = 0; round < 100; round++) {
    char small[64] = {0};
#pragma omp target data map(to : small) use_device_addr(small)
    if (round == 0)
      SIM(fill)(0, stream, small, 1, sizeof small);
  }
  SIM(synchronize)(0, stream);
  SIM(destroy)(0, stream);
}

static void interop_gives_the_drivers_stream(void) {
  omp_interop_t object = omp_interop_none;
  unsigned char byte = 0;
#pragma omp interop init(targetsync : object)
  CHECK(omp_get_interop_int(object, omp_ipr_fr_id, NULL) == (is_cuda ? 1 : 5));
  void *stream = omp_get_interop_ptr(object, omp_ipr_targetsync, NULL);
#pragma omp target data map(from : byte)
  {
    SIM(fill)(0, stream, omp_get_mapped_ptr(&byte, 0), 9, 1);
#pragma omp interop destroy(object)
  }
  CHECK(byte == 9);
}

/* While no kernel can end, more of them start than libomp has threads for them. It may leave the
 * last ones waiting under those that it polls. */
static void nowait_regions_overlap_and_free_their_threads(void) {
  enum { REGIONS = 20, HELPERS = 8 };
  int results[REGIONS] = {0};
  const uint64_t before = launches();
  SIM(hold)(0, true);
  for (int *result = results; result < results + REGIONS; result++) {
#pragma omp target nowait map(from : result[0 : 1])
    result[0] = 1;
  }
  while (launches() <= before + HELPERS)
    sched_yield();
  SIM(hold)(0, false);
#pragma omp taskwait
  for (int i = 0; i < REGIONS; i++)
    CHECK(results[i] == 1);
}

/* The second construct starts while libomp polls the first. */
static void overlapping_constructs_share_a_parcel(void) {
  static struct {
    _Alignas(128) char skipped[64];
    char bytes[8];
  } items[2];
  char *first = items[0].bytes, *second = items[1].bytes;
  SIM(hold)(0, true);
#pragma omp target enter data map(to : first[0 : 8]) nowait
  while (!omp_target_is_present(first, 0))
    sched_yield();
  const uint64_t polls = calls("cuStreamQuery", "hipStreamQuery");
  while (calls("cuStreamQuery", "hipStreamQuery") == polls)
    sched_yield();
#pragma omp target enter data map(to : second[0 : 8]) nowait
  while (!omp_target_is_present(second, 0))
    sched_yield();
  SIM(hold)(0, false);
#pragma omp taskwait
  CHECK(omp_get_mapped_ptr(second, 0) == (char *)omp_get_mapped_ptr(first, 0) + 64);
}

/* The second region finds the data mapped while the first one's copy is still queued. */
static void a_region_waits_for_anothers_copy(void) {
  int shared = 5, seen = 0;
  const uint64_t before = launches(), waits = calls("cuStreamWaitEvent", "hipStreamWaitEvent");
  SIM(hold)(0, true);
#pragma omp target enter data map(to : shared) nowait
  while (!omp_target_is_present(&shared, 0))
    sched_yield();
#pragma omp target nowait map(to : shared) map(from : seen)
  seen = shared;
  while (launches() == before)
    sched_yield();
  SIM(hold)(0, false);
#pragma omp taskwait
#pragma omp target exit data map(release : shared)
  CHECK(seen == 5);
  CHECK(calls("cuStreamWaitEvent", "hipStreamWaitEvent") > waits);
}

/* Each thread's region ends with a copy back, which may hold the thread until its kernel is over.
 */
static void regions_that_read_one_table_overlap(void) {
  enum { READERS = 3 };
  const uint64_t before = launches();
#pragma omp target enter data map(to : a)
  SIM(hold)(0, true);
#pragma omp parallel num_threads(READERS + 1)
  if (omp_get_thread_num() == READERS) {
    while (launches() < before + READERS)
      sched_yield();
    SIM(hold)(0, false);
  } else {
    float *own = c + omp_get_thread_num() * (COUNT / READERS);
    while (launches() < before + omp_get_thread_num())
      sched_yield();
#pragma omp target map(to : a) map(from : own[0 : COUNT / READERS])
    own[0] = 1;
  }
#pragma omp target exit data map(release : a)
}

/* A thread takes a reference while another's region runs, and then writes its host copy. The region
 * has copied back by then, or has lost the last reference and copies nothing. */
static void a_write_after_a_reference_stays(size_t count) {
  float *data = c;
  const uint64_t before = launches();
  SIM(hold)(0, true);
#pragma omp parallel num_threads(3)
  if (omp_get_thread_num() == 0) {
#pragma omp target map(from : data[0 : count])
    data[0] = data[1] = 1;
  } else {
    while (launches() == before)
      sched_yield();
    usleep(omp_get_thread_num() * 20000);
    if (omp_get_thread_num() == 2) {
      SIM(hold)(0, false);
    } else {
#pragma omp target enter data map(alloc : data[0 : count])
      data[1] = 7;
    }
  }
#pragma omp target exit data map(delete : data[0 : count])
  CHECK(data[1] == 7);
}

void *llvm_omp_target_lock_mem(void *start, size_t size, int device);
void llvm_omp_target_unlock_mem(void *start, int device);
/* libomptarget 19 lacks it. */
__attribute__((weak)) int omp_target_is_accessible(const void *start, size_t size, int device);

static void only_pinned_host_memory_is_accessible(void) {
  CHECK(!omp_target_is_accessible(a, sizeof a, 0));
  /* The simulated AMD GPU sees locked memory at another address. */
  CHECK((uintptr_t)llvm_omp_target_lock_mem(a, sizeof a, 0) - (uintptr_t)a ==
        (is_cuda ? 0 : 1ULL << 60));
  CHECK(omp_target_is_accessible(a, sizeof a, 0) == is_cuda);
  llvm_omp_target_unlock_mem(a, 0);
  CHECK(!omp_target_is_accessible(a, sizeof a, 0));
}

int main(int count, char **arguments) {
  driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  is_cuda = driver != NULL;
  driver = is_cuda ? driver : dlopen("libamdhip64.so.6", RTLD_NOW | RTLD_NOLOAD);
  CHECK(driver);
  (void)arguments;
  the_context_stays_current();
  a_block_is_not_reused_under_the_programs_own_stream();
  if (count > 1)
    return 0;
  a_warm_region_waits_once_and_allocates_nothing(three_arrays, 2);
  a_warm_region_waits_once_and_allocates_nothing(small_items, 1);
  interop_gives_the_drivers_stream();
  nowait_regions_overlap_and_free_their_threads();
  overlapping_constructs_share_a_parcel();
  a_region_waits_for_anothers_copy();
  regions_that_read_one_table_overlap();
  a_write_after_a_reference_stays(2);
  a_write_after_a_reference_stays(COUNT);
  only_pinned_host_memory_is_accessible();
  return 0;
}

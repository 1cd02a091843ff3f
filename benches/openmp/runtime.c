/* Work for an OpenMP runtime. Usage: runtime WORK
 * Most kinds of work print the nanoseconds that one region takes. `once` and `solver` are whole
 * runs, to be timed from outside, and `grown` and `mapping` print resident memory. Each checks its
 * result, unless NOOP_DRIVER says that no kernel runs. */

#include "../../tests/openmp/check.h"

#include <omp.h>

#include <string.h>

#ifndef REGIONS
#define REGIONS 1000
#endif
enum { BATCHES = 10, COUNT = 256 };

typedef void region_t(float *a, float *b, float *c, int count);

static void empty(float *a, float *b, float *c, int count) {
  (void)count;
#pragma omp target
  {
  }
  c[0] += a[0] * b[0];
}

static void three_arrays(float *a, float *b, float *c, int count) {
#pragma omp target map(to : a[0 : count], b[0 : count]) map(tofrom : c[0 : count])
  c[0] += a[0] * b[0];
}

static void chained(float *a, float *b, float *c, int count) {
#pragma omp target map(to : a[0 : count], b[0 : count]) map(tofrom : c[0 : count])                 \
    nowait depend(inout : c[0])
  c[0] += a[0] * b[0];
}

static float *new_array(int count, float first) {
  float *array = calloc(count, sizeof *array);
  CHECK(array);
  array[0] = first;
  return array;
}

/* The quickest batch is the one that neither start-up nor another process disturbed. In a team of
 * threads, a batch lasts until all have done theirs. */
static double time_regions(region_t *region, int regions, int count, int is_present) {
  float *a = new_array(count, 1), *b = new_array(count, 1), *c = new_array(count, 0);
  double quickest = 1e9;
#pragma omp target data if (is_present) map(to : a[0 : count], b[0 : count]) map(c[0 : count])
  for (int batch = 0; batch < BATCHES; batch++) {
#pragma omp barrier
    const double start = omp_get_wtime();
    for (int i = 0; i < regions; i++)
      region(a, b, c, count);
#pragma omp taskwait
#pragma omp barrier
    const double taken = omp_get_wtime() - start;
    quickest = taken < quickest ? taken : quickest;
  }
  CHECK(getenv("NOOP_DRIVER") || c[0] == (float)(BATCHES * regions));
  free(a), free(b), free(c);
  return quickest * 1e9 / regions;
}

static double on_two_threads(void) {
  double slowest = 0;
#pragma omp parallel num_threads(2) reduction(max : slowest)
  slowest = time_regions(three_arrays, REGIONS, COUNT, 0);
  return slowest;
}

static double resident_bytes(void) {
  char line[256] = "";
  FILE *status = fopen("/proc/self/status", "r");
  CHECK(status);
  while (strncmp(line, "VmRSS:", strlen("VmRSS:")) != 0)
    CHECK(fgets(line, sizeof line, status));
  fclose(status);
  return strtod(line + strlen("VmRSS:"), NULL) * 1024;
}

/* Maps 100,000 arrays of 16 bytes on the heap. Gives the resident bytes that each mapping adds. */
static double map_many(void) {
  enum { MANY = 100000 };
  static float *arrays[MANY];
  for (int i = 0; i < MANY; i++)
    arrays[i] = new_array(4, 0);
  const double before = resident_bytes();
  for (int i = 0; i < MANY; i++) {
    float *array = arrays[i];
#pragma omp target enter data map(to : array[0 : 4])
  }
  return (resident_bytes() - before) / MANY;
}

static double among_many_mappings(void) {
  map_many();
  return time_regions(three_arrays, REGIONS, COUNT, 0);
}

typedef struct {
  float *items;
} list_t;
#pragma omp declare mapper(list_t list) map(list, list.items[0 : 16])

/* Gives the nanoseconds for each struct, in a region that maps them all through a mapper. */
static double time_structs(int count) {
  list_t *lists = calloc(count, sizeof *lists);
  CHECK(lists);
  for (int i = 0; i < count; i++)
    lists[i].items = new_array(16, 0);
  double quickest = 1e9;
  for (int batch = 0; batch < BATCHES; batch++) {
    const double start = omp_get_wtime();
#pragma omp target map(lists[0 : count])
    lists[count - 1].items[0]++;
    const double taken = omp_get_wtime() - start;
    quickest = taken < quickest ? taken : quickest;
  }
  CHECK(lists[count - 1].items[0] == BATCHES);
  for (int i = 0; i < count; i++)
    free(lists[i].items);
  free(lists);
  return quickest * 1e9 / count;
}

/* Jacobi's method for -u'' = 2 on (0, 1), in 20,000 regions. */
static void solve(void) {
  enum { POINTS = 64, SWEEPS = 10000 };
  const double step = 1.0 / POINTS;
  double u[POINTS + 1] = {0}, next[POINTS + 1] = {0}, change = 0;
#pragma omp target data map(u) map(to : next)
  for (int sweep = 0; sweep < SWEEPS; sweep++) {
#pragma omp target teams distribute parallel for
    for (int i = 1; i < POINTS; i++)
      next[i] = (u[i - 1] + u[i + 1]) / 2 + step * step;
    change = 0;
#pragma omp target teams distribute parallel for reduction(+ : change)
    for (int i = 1; i < POINTS; i++) {
      change += next[i] - u[i];
      u[i] = next[i];
    }
  }
  CHECK(change < 1e-6 && u[POINTS / 2] > 0.2499 && u[POINTS / 2] < 0.25);
}

/* An array grows by 5% a step, to `mebibytes`. Gives the MB that are resident once it is unmapped.
 */
static double resident_after_growth(size_t mebibytes) {
  for (size_t size = mebibytes << 14; size <= mebibytes << 20; size += size / 20) {
    char *array = malloc(size);
    CHECK(array);
#pragma omp target map(alloc : array[0 : size])
    memset(array, 1, size);
    free(array);
  }
  return resident_bytes() / (1 << 20);
}

static void one_region(void) {
  int is_done = 0;
#pragma omp target map(from : is_done)
  is_done = 1;
  CHECK(is_done);
}

int main(int count, char **arguments) {
  CHECK(count == 2);
#define IS(work) (strcmp(arguments[1], work) == 0)
  if (IS("once"))
    one_region();
  else if (IS("solver"))
    solve();
  else if (IS("grown") || IS("grown-tenfold"))
    printf("%.1f\n", resident_after_growth(IS("grown") ? 20 : 200));
  else if (IS("empty"))
    printf("%.1f\n", time_regions(empty, REGIONS, COUNT, 0));
  else if (IS("arrays") || IS("present"))
    printf("%.1f\n", time_regions(three_arrays, REGIONS, COUNT, IS("present")));
  else if (IS("threads"))
    printf("%.1f\n", on_two_threads());
  else if (IS("nowait"))
    printf("%.1f\n", time_regions(chained, REGIONS / 5, COUNT, 0));
  else if (IS("crowded"))
    printf("%.1f\n", among_many_mappings());
  else if (IS("mapping"))
    printf("%.1f\n", map_many());
  else if (IS("structs") || IS("structs-tenfold"))
    printf("%.1f\n", time_structs(IS("structs") ? 1000 : 10000));
  else if (IS("mebibyte"))
    printf("%.1f\n", time_regions(three_arrays, REGIONS / 20, 1 << 18, 0));
  else if (IS("large")) /* Four copies of 16 MiB. */
    printf("%.1f\n", time_regions(three_arrays, 1, 4 << 20, 0));
  else
    CHECK(!"a known kind of work");
  return 0;
}

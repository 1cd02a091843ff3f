/* What `offload run --sanitize` costs. Usage: sanitized WORK MEBIBYTES
 * Prints the nanoseconds of one region, or for `memory` the megabytes of all the run's processes.
 */

#include <omp.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Shared pages count once in the sum over the processes that have them. */
static double own_megabytes(void) {
  FILE *file = fopen("/proc/self/smaps_rollup", "r");
  char line[128];
  double kilobytes = 0;
  while (file && fgets(line, sizeof line, file))
    if (strncmp(line, "Pss:", 4) == 0)
      kilobytes = strtod(line + 4, NULL);
  if (file)
    fclose(file);
  return kilobytes / 1000;
}

static void update(double *cells, size_t count) {
#pragma omp target map(tofrom : cells[0 : count])
  for (size_t i = 0; i < count; i++)
    cells[i] = cells[i] / 3 + 1 / (cells[i] + 1);
}

static double time_regions(double *cells, size_t count) {
  const double start = omp_get_wtime();
  int regions = 0;
  for (; omp_get_wtime() < start + 2; regions++)
    update(cells, count);
  return (omp_get_wtime() - start) * 1e9 / regions;
}

int main(int argument_count, char **arguments) {
  if (argument_count != 3)
    return 2;
  const size_t count = (strtoul(arguments[2], NULL, 10) << 20) / sizeof(double);
  double *cells = calloc(count, sizeof *cells), cost = 0;
  if (strcmp(arguments[1], "copied") == 0) {
    cost = time_regions(cells, count);
  } else if (strcmp(arguments[1], "present") == 0) {
#pragma omp target data map(tofrom : cells[0 : count])
    cost = time_regions(cells, count);
  } else {
    memset(cells, 1, count * sizeof *cells);
#pragma omp target data map(tofrom : cells[0 : count])
    {
      update(cells, count);
      const int is_apart = getenv("OFFLOAD_SANITIZE") != NULL;
#pragma omp target map(from : cost)
      cost = is_apart ? own_megabytes() : 0;
      cost += own_megabytes();
    }
  }
  printf("%f\n", cost);
  free(cells);
  return 0;
}

/* Does a known amount of work: 12 kernels, each with 4000 bytes allocated, copied in, copied out
 * and freed. One runs in `once`, three in `in_a_loop`, four in `from_threads` and four in
 * `without_waiting`. */

#include <stdio.h>

enum { COUNT = 1000, LANES = 4 };
static int data[LANES][COUNT];

static void once(int *lane) {
#pragma omp target teams num_teams(1) map(lane[0 : COUNT])
  lane[0] += 1;
}

static void in_a_loop(int *lane, int rounds) {
#pragma nounroll
  for (int round = 0; round < rounds; round++) {
#pragma omp target map(lane[0 : COUNT])
    lane[0] += 10;
  }
}

static void from_threads(void) {
#pragma omp parallel for num_threads(LANES)
  for (int i = 0; i < LANES; i++) {
    int *lane = data[i];
#pragma omp target map(lane[0 : COUNT])
    lane[0] += 100;
  }
}

static void without_waiting(void) {
  for (int i = 0; i < LANES; i++) {
    int *lane = data[i];
#pragma omp target nowait map(lane[0 : COUNT])
    lane[0] += 1000;
  }
#pragma omp taskwait
}

int main(void) {
  once(data[0]);
  in_a_loop(data[1], 3);
  from_threads();
  without_waiting();
  printf("results %d %d %d %d\n", data[0][0], data[1][0], data[2][0], data[3][0]);
  return 0;
}

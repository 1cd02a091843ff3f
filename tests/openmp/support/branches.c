/* Two regions whose launches the compiler merges into one call: one runs 3 times, the other 6. */

typedef struct {
  double weight, cells[100];
} grid_t;

static grid_t grid;
static double halo[50];

__attribute__((noinline)) void relax(grid_t *own, double *edge, int is_red) {
  if (is_red) { /* NOLINT(bugprone-branch-clone): it does not look inside regions. */
#pragma omp target map(own->cells) map(to : edge[0 : 50])
    own->cells[0] += edge[0];
  } else {
#pragma omp target map(own->cells) map(to : edge[0 : 50])
    own->cells[1] -= edge[1];
  }
}

int main(void) {
#pragma omp target enter data map(to : halo)
  for (int step = 0; step < 9; step++)
    relax(&grid, halo, step % 3 == 0);
#pragma omp target update from(halo[10 : 5])
#pragma omp target exit data map(delete : halo)
  return 0;
}

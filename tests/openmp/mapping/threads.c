/* Threads that map and release the same data at once, while the library that the argument names
 * comes and goes. They are POSIX threads, whose start and end a sanitizer can see. */

// ON: ours all
// RUN: build
// RUN: build_library library.c
// RUN: run ./threads ./library.so

// To the simulator every kernel writes all that it is given, and these only read.
// ON: ours 22 cuda hip
// RUN: build -DROUNDS=100
// RUN: run SIM_LENIENT=1 ./threads

#include "../check.h"

#include <dlfcn.h>
#include <pthread.h>

#ifndef ROUNDS
#define ROUNDS 2000
#endif
enum { THREADS = 4, COUNT = 64 };

static int squares[COUNT], cubes[COUNT], tallies[THREADS];

/* Half of the threads name the tables in the other order, as if to deadlock. */
static void *look_up(void *tally_at) {
  int *tally = tally_at;
  const int is_odd = (int)(tally - tallies) % 2;
  const int *first = is_odd ? squares : cubes, *second = is_odd ? cubes : squares;
  for (int round = 0; round < ROUNDS; round++) {
    const int i = round % COUNT;
    int sum;
#pragma omp target map(to : first[0 : COUNT], second[0 : COUNT]) map(from : sum)
    sum = first[i] + second[i];
    CHECK(sum == i * i * (i + 1));
#pragma omp target map(tally[0 : 1])
    tally[0]++;
  }
  return NULL;
}

static void open_use_and_close(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  CHECK(library);
  int (*count_call)(void) = (int (*)(void))dlsym(library, "count_call");
  CHECK(count_call() == 1);
  CHECK(dlclose(library) == 0);
}

int main(int count, char **arguments) {
  pthread_t threads[THREADS];
  for (int i = 0; i < COUNT; i++)
    squares[i] = i * i, cubes[i] = i * i * i;
#pragma omp target enter data map(to : tallies)
  for (int i = 0; i < THREADS; i++)
    CHECK(pthread_create(&threads[i], NULL, look_up, &tallies[i]) == 0);
  for (int i = 0; count > 1 && i < 20; i++)
    open_use_and_close(arguments[1]);
  for (int i = 0; i < THREADS; i++)
    CHECK(pthread_join(threads[i], NULL) == 0 && tallies[i] == 0);
#pragma omp target exit data map(from : tallies)
  for (int i = 0; i < THREADS; i++)
    CHECK(tallies[i] == ROUNDS);
  return 0;
}

/* Constructs work at each stage of the exit, on data that the device has kept since `main`. The
 * same holds in a library that the program has opened, whose own handlers come first of all. */

// ON: ours all, ours 22 cuda hip
// RUN: build
// RUN: run ./late_work
// RUN: filecheck
// CHECK: exit handler: 2
// CHECK-NEXT: static destructor: 3
// CHECK-NEXT: destructor function: 4

// ON: ours 19 22
// RUN: build -DWORKERS
// RUN: for way in return thread; do
// RUN:   run ./late_work $way
// RUN:   filecheck
// RUN: done

// In a program that forks, a GPU's driver starts later, and so ends before the static destructors.
// ON: ours 22 cuda hip
// RUN: build -DFORKS
// RUN: run_to_failure ./late_work
// RUN: expect 1 '^exit handler: 2$'
// RUN: expect 1 "^offload: error: target.*the GPU's driver has ended"

// The library is closed only during the exit, or never.
// ON: ours 19 22
// RUN: build_library late_work.cpp -DLIBRARY
// RUN: build_plain opens_late_work.c
// RUN: for way in close keep; do
// RUN:   run ./opens_late_work ./late_work.so $way
// RUN:   filecheck LIBRARY
// RUN: done
// LIBRARY: static destructor: 2
// LIBRARY-NEXT: the program's handler: 3
// LIBRARY-NEXT: destructor function: 4

// A deferred region is still waiting when `main` returns.
// ON: ours 19 22, ours 22 cuda hip
// RUN: build
// RUN: run ./late_work pending
// RUN: filecheck
// RUN: expect 0 '^offload: '

#include "../check.h"

#include <cstring>
#include <pthread.h>
#include <unistd.h>

#pragma omp begin declare target
int steps;
#pragma omp end declare target

extern "C" void take_step(const char *stage) {
  int own[2] = {0, 1};
#pragma omp target enter data map(to : own)
#pragma omp target
  own[0] = steps += own[1];
#pragma omp target update from(steps)
#pragma omp target exit data map(from : own)
  CHECK(own[0] == steps);
  printf("%s: %d\n", stage, steps);
}

namespace {

const struct Last {
  ~Last() { take_step("static destructor"); }
} last;

__attribute__((destructor)) void at_the_very_end() { take_step("destructor function"); }

} // namespace

#ifndef LIBRARY
namespace {

struct Scratch {
  int data[4] = {};
  Scratch() {
#pragma omp target enter data map(to : data[0 : 4])
  }
  ~Scratch() {
#pragma omp target exit data map(present, from : data[0 : 4])
  }
};

int first, second;

} // namespace

int main(int count, char **arguments) {
  const char *way = count > 1 ? arguments[1] : "return";
  take_step("main");
  atexit([] { take_step("exit handler"); });
#ifdef FORKS
  if (count > 2)
    return fork();
#endif
#ifdef WORKERS
#pragma omp parallel num_threads(2)
  {
    static thread_local const Scratch scratch;
  }
#endif
  if (strcmp(way, "pending") == 0) {
    for (int i = 0; i < 200; i++) {
#pragma omp target nowait depend(inout : first) map(tofrom : second)
      second++;
    }
  } else if (strcmp(way, "thread") == 0) {
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void *) -> void * { exit(0); }, nullptr);
    pause();
  }
  return 0;
}
#endif

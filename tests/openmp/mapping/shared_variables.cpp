/* An inline or template variable that two libraries define is one variable on a device, as on the
 * host. This file is both libraries, and the program. */

// ON: ours 19 22
// RUN: as=libfirst.so build_library shared_variables.cpp -DLIBRARY=first -Wl,-soname,libfirst.so
// RUN: as=libsecond.so build_library shared_variables.cpp -DLIBRARY=second -Wl,-soname,libsecond.so
// RUN: build shared_variables.cpp libfirst.so libsecond.so
// RUN: run LD_LIBRARY_PATH="$our_runtime:$PWD:$LD_LIBRARY_PATH" ./shared_variables

#include "../check.h"

#ifdef LIBRARY
#pragma omp begin declare target
inline int knob = 1;
inline constexpr int constants[2] = {3, 4};
template <typename T> struct Tally {
  static inline T counts[2];
};
template struct Tally<long>;
#pragma omp end declare target

namespace LIBRARY {

void set(int value) {
  knob = value;
#pragma omp target update to(knob)
}

int add(int index) {
  int seen;
#pragma omp target map(from : seen)
  {
    seen = knob + constants[index];
#pragma omp atomic
    Tally<long>::counts[index]++;
  }
  return seen;
}

long fetch(int index) {
#pragma omp target update from(Tally<long>::counts)
  return Tally<long>::counts[index];
}

} // namespace LIBRARY
#else
#define DECLARE(library)                                                                           \
  namespace library {                                                                              \
  void set(int value);                                                                             \
  int add(int index);                                                                              \
  long fetch(int index);                                                                           \
  }
DECLARE(first)
DECLARE(second)

int main() {
  first::set(10);
  CHECK(first::add(0) == 13 && second::add(0) == 13);
  second::set(20);
  CHECK(second::add(0) == 23 && first::add(0) == 23);
  CHECK(first::fetch(0) == 4 && second::fetch(0) == 4);
#pragma omp parallel for num_threads(4)
  for (int i = 0; i < 400; i++)
    CHECK((i % 2 ? first::add(1) : second::add(1)) == 24);
  CHECK(first::fetch(1) == 400);
  return 0;
}
#endif

// C++: constructors of globals, `this`, references and lambdas.

// ON: ours all
// RUN: build
// RUN: run ./objects
// RUN: expect 0 .

#include "../check.h"

namespace {

struct Counter {
  int count;
  explicit Counter(int first) noexcept : count(*static_cast<volatile int *>(&first) + 1) {}

  void add(int &amount) {
#pragma omp target map(amount)
    count += amount++;
  }
};

template <class Function> void on_device(Function function) {
#pragma omp target
  function();
}

} // namespace

#pragma omp begin declare target
Counter global(40);
#pragma omp end declare target

int main() {
  int seen = 0;
  global.count = 0;
#pragma omp target map(from : seen)
  seen = global.count;
  CHECK(seen == 41);

  Counter local(0);
  local.add(seen);
  CHECK(local.count == 42 && seen == 42);

  int numbers[2] = {1, 2};
#pragma omp target data map(numbers)
  {
    on_device([&numbers, seen] { numbers[1] += seen; });
    CHECK(numbers[1] == 2);
  }
  CHECK(numbers[1] == 44);
}

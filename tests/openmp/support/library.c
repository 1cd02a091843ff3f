/* A shared library with a kernel and a device global of its own. */

int library_calls;
#pragma omp declare target(library_calls)

int count_call(void) {
  int calls;
#pragma omp target map(from : calls)
  calls = ++library_calls;
  return calls;
}

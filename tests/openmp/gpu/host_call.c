/* OpenMP's own call of a function of the host, through LLVM 22's real client. It is not served, and
 * so fails. */

// ON: ours 22 cuda hip
// RUN: build
// RUN: run ./host_call
// RUN: expect 1 'called a function of the host, which this runtime does not serve'

#include "../check.h"

#include <stdint.h>
#include <string.h>

#pragma omp begin declare target
uint64_t __llvm_omp_host_call(void *function, void *data, size_t size);
#pragma omp end declare target

#if !defined(__NVPTX__) && !defined(__AMDGPU__)
uint64_t __llvm_omp_host_call(void *function, void *data, size_t size) {
  (void)function, (void)data, (void)size;
  return 0;
}
#endif

int main(void) {
  volatile uintptr_t function = (uintptr_t)strlen;
  char text[300] = "some text";
  int failures = 0;
#pragma omp target parallel for map(failures) map(to : text)
  for (int size = 0; size < 300; size += 7) {
#pragma omp atomic
    failures += __llvm_omp_host_call((void *)function, text, size) == UINT64_MAX;
  }
  CHECK(failures == 43);
  return 0;
}

/* With no setting, memory checkers name the line of a kernel's overrun or use after free. */

// ON: ours 22, stock 22
// RUN: need valgrind install_commands valgrind:valgrind
// RUN: build -O0 -gdwarf-4 -fno-builtin
// RUN: run valgrind -q --log-file=said ./checked overrun
// RUN: filecheck OVERRUN said
// RUN: run valgrind -q --log-file=said ./checked freed
// RUN: filecheck FREED said

// clang cannot link an image with the sanitizer, so that is preloaded, and checks memset.
// ON: ours 22, stock 22
// RUN: build -O0 -gdwarf-4 -fno-builtin
// RUN: attempt LD_PRELOAD="$(cc -print-file-name=libasan.so)" ./checked overrun
// RUN: expect 1 'ERROR: AddressSanitizer: heap-buffer-overflow'
// RUN: attempt LD_PRELOAD="$(cc -print-file-name=libasan.so)" ./checked freed
// RUN: expect 1 'ERROR: AddressSanitizer: heap-use-after-free'

#include <omp.h>

#include <string.h>

/* Beyond what LLVM's memory manager keeps, and not a size that a cache would round to. */
enum { COUNT = 5001 };
static _Alignas(1024) int data[COUNT + 1];

int main(int count, char **words) {
  int *section = data;
  if (count == 2 && words[1][0] == 'o') {
    // OVERRUN: Invalid write of size 1
    // OVERRUN: checked.c:[[@LINE+2]]
#pragma omp target map(section[0 : COUNT])
    memset(&section[COUNT], 1, 1);
    return 0;
  }
  int *block = omp_target_alloc(sizeof data, 0);
  omp_target_free(block, 0);
  // FREED: Invalid write of size 1
  // FREED: checked.c:[[@LINE+2]]
#pragma omp target is_device_ptr(block)
  memset(block, 1, 1);
  return 0;
}

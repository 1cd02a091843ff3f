/* Without LLVM's GPU libc, `printf` is CUDA's own on NVIDIA, and prints nothing on AMD. */

// ON: ours 19 22 cuda, stock 22 cuda
// RUN: build
// RUN: run SIM_LENIENT=1 ./printing
// RUN: expect_same "the lines" "$(seq -f 'lane %g of 70: 0.5 text' 0 69 | sort)" "$(sort out)"

#include <stdio.h>

int main(void) {
#pragma omp target teams distribute parallel for
  for (int lane = 0; lane < 70; lane++)
    printf("lane %d of %ld: %g %s\n", lane, 70L, 0.5, "text");
  return 0;
}

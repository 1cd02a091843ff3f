/* A program that compiles its images later, as PyOMP does, counts the devices before it has any. */

// ON: ours 22, stock 22
// RUN: cached before_images clang-22 -fopenmp -isystem "$(openmp_headers 22)" "$0" -L"$libraries" -lomptarget
// RUN: run ./before_images
// RUN: expect 1 '^4 devices$'
// RUN: expect 1 .

#include <omp.h>

#include <stdio.h>

// NOLINTBEGIN(bugprone-reserved-identifier): they are libomptarget's.
void __tgt_rtl_init(void);
void __tgt_init_all_rtls(void);
// NOLINTEND(bugprone-reserved-identifier)

int main(void) {
  __tgt_rtl_init();
  __tgt_init_all_rtls();
  return printf("%d devices\n", omp_get_num_devices()) < 0;
}

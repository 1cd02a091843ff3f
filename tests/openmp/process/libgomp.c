/* A module that is linked to our runtime reaches our routines, though gcc's libgomp has functions
 * of the same names and was loaded first. */

// ON: ours 22
// RUN: build libgomp.c "$our_runtime/liboffload_omp.so"
// RUN: run LD_PRELOAD="$(cc -print-file-name=libgomp.so.1)" LD_DEBUG=bindings ./libgomp
// RUN: expect 3 "binding file ./libgomp .* to .*/liboffload_omp.so .* .omp_target_"

#include "../check.h"

#include <omp.h>

int main(void) {
  int unmapped = 0;
  CHECK(!omp_target_is_present(&unmapped, 0));
  omp_target_free(omp_target_alloc(8, 0), 0);
  return 0;
}

/* When the runtime ends a program, what the program has printed and what it has traced are kept. */

// ON: ours 22, ours 22 cuda
// RUN: build
// RUN: run_to_failure OFFLOAD_TRACE=trace.json ./last_words
// RUN: expect 1 '^still in the buffer$'
// RUN: same 3 "$(jq '[.traceEvents[] | select(.cat == "kernel")] | length' trace.json)"

#include <stdio.h>

int main(void) {
  int absent = 0;
  for (int i = 0; i < 3; i++) {
#pragma omp target
    ;
  }
  puts("still in the buffer");
#pragma omp target update to(present : absent)
  return absent;
}

/* Ends from within a kernel, so that whatever waits for the device at exit would hang. */

#include <stdio.h>
#include <stdlib.h>

int main(void) {
#pragma omp target
  {
    puts("leaving");
    exit(0);
  }
  return 1;
}

/* SAXPY for the host. A host kernel is called once, and each of its parameters is a pointer or a
 * pointer-sized integer that holds the argument's bits. */

#include <stdint.h>
#include <string.h>

void saxpy(uintptr_t count, uintptr_t a_bits, const float *x, float *y) {
  float a;
  memcpy(&a, &a_bits, sizeof a);
  for (uintptr_t i = 0; i < count; i++)
    y[i] += a * x[i];
}

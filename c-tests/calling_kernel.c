/* Host kernels that run a test's own code. */

#include <stdint.h>

void call(void (*function)(void)) { function(); }

void add_nine(uintptr_t *sum, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
              uintptr_t f, uintptr_t g, uintptr_t h, uintptr_t i) {
  *sum = a + b + c + d + e + f + g + h + i;
}

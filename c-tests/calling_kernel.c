/* Host kernels that run a test's own code. */

#include <stdarg.h>
#include <stdint.h>

void call(void (*function)(void)) { function(); }

void add_nine(uintptr_t *sum, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
              uintptr_t f, uintptr_t g, uintptr_t h, uintptr_t i) {
  *sum = a + b + c + d + e + f + g + h + i;
}

/* Counts how many of the further arguments equal their own place. */
void count_in_place(uintptr_t *matches, uintptr_t count, ...) {
  va_list rest;
  va_start(rest, count);
  for (uintptr_t place = 2; place < count; place++)
    *matches += va_arg(rest, uintptr_t) == place;
  va_end(rest);
}

int calls;
void count_call(int *seen) { *seen = ++calls; }

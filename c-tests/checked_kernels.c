/* The kernels of checked.c. */

#include <time.h>

void poke(volatile char *place) { *place = 1; /* the faulty line */ }

void spin(volatile char *place) {
  while (clock() < CLOCKS_PER_SEC / 4)
    for (int round = 0; round < 1000000; round++)
      *place += 1;
}

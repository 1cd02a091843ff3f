/* The kernel of planted.c. It sleeps, so that its time does not depend on a free core. */

#include <unistd.h>

void work(unsigned char *data, unsigned long microseconds) {
  data[0]++;
  usleep((useconds_t)microseconds);
}

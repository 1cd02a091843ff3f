/* The kernel of planted.c. The modelled device takes its length from the second argument. */

void work(unsigned char *data, unsigned long microseconds) {
  (void)microseconds;
  data[0]++;
}

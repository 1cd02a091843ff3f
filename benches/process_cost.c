/* Runs a command several times, and prints its mean time in nanoseconds or peak memory in MB.
 * Usage: process_cost time|memory COMMAND... */

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { RUNS = 10 };

int main(int argc, char **argv) {
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  struct timespec start, end;
  struct rusage usage;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int run = 0; run < RUNS; run++) {
    pid_t child;
    int status;
    if (argc < 3 || posix_spawnp(&child, argv[2], &quiet, NULL, argv + 2, environ) != 0 ||
        wait4(child, &status, 0, &usage) != child || status != 0) {
      fprintf(stderr, "process_cost: the command failed\n");
      return 1;
    }
  }
  clock_gettime(CLOCK_MONOTONIC, &end);
  const long ns = (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec;
  printf("%.2f\n", strcmp(argv[1], "time") ? (double)usage.ru_maxrss / 1024 : (double)ns / RUNS);
  return 0;
}

/* Calls LLVM's GPU libc, which must be linked in. With an argument a kernel ends the program that
 * way, or with "print" it only prints. */

// ON: ours 19 22 cuda hip
// RUN: build_with_libc
// RUN: run LIBOMPTARGET_HEAP_SIZE=16M ./libc
// RUN: filecheck
// RUN: expect_same "the lanes' lines" "$(lines '^host lane' | cut -c6- | sort)" "$(lines '^lane' | sort)"
// RUN: expect 1 '^offload: a kernel on device 0 called fopen, which this runtime does not serve$'
// RUN: attempt ./libc exit
// RUN: same 42 "$status"
// RUN: same $'constructed\nlast words' "$(<out)"
// RUN: run_to_failure ./libc abort
// RUN: expect 2 '^last words$|a kernel on device 0 called abort$'
// RUN: run_to_failure ./libc assert
// RUN: expect 1 "libc.c:[0-9]+: Assertion failed: 'how != 2'"

// At -O0 the image is recognised by the names of the library's functions.
// ON: ours 22 hip
// RUN: build_with_libc -O0
// RUN: run LIBOMPTARGET_HEAP_SIZE=16M ./libc
// RUN: filecheck

// LLVM 22's own server understands our adaptation of the client. It garbles the lines of a warp
// whose lanes print different numbers of strings, so it gets only the first part.
// ON: stock 22 cuda
// RUN: build_with_libc
// RUN: run SIM_LENIENT=1 ./libc print
// RUN: expect 5 '^(constructed|formats -3.*last.%|written|printed 7 0.5|destructed)$'

#include "../check.h"

#include <omp.h>

#include <assert.h>
#include <string.h>

#pragma omp begin declare target device_type(nohost)
__attribute__((constructor)) static void construct(void) { puts("constructed"); }
__attribute__((destructor)) static void destruct(void) { puts("destructed"); }
#pragma omp end declare target

#pragma omp begin declare target
/* In a function, these names are the device's own streams. */
extern FILE *stdin, *stdout, *stderr;
static FILE *input(void) { return stdin; }
static FILE *output(void) { return stdout; }
#pragma omp end declare target

static void output_keeps_its_order(void) {
  int counts[3];
  puts("before");
#pragma omp target map(from : counts)
  {
    counts[0] = fprintf(output(), "formats %hhd|%5ld|%-6.2f|%*s|%#x|%c|%s|%%\n", (char)-3, 1L << 40,
                        2.5, 4, "ab", 255, 'z', "last");
    counts[1] = (int)fwrite("written\n", 1, 8, output());
    counts[2] = fflush(output());
    printf("printed %d %g\n", 7, 0.5);
  }
  puts("after");
  CHECK(counts[0] == 51 && counts[1] == 8 && counts[2] == 0);
  // CHECK: before
  // CHECK: formats -3|1099511627776|2.50 | ab|0xff|z|last|%
  // CHECK-NEXT: written
  // CHECK-NEXT: printed 7 0.5
  // CHECK-NEXT: after
}

/* The lanes of a warp differ in their format, and in the number and length of their strings. */
static void print_line(const char *prefix, int lane) {
  char text[200];
  for (int i = 0; i < 200; i++)
    text[i] = (char)(i < 2 * lane ? 'a' + (i + lane) % 26 : 0);
  fprintf(output(), lane % 3 ? "%slane %d %s\n" : "%slane %d %s and %s\n", prefix, lane, text,
          text + lane);
}

static void many_lanes_print_whole_lines(void) {
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(128)
  for (int lane = 0; lane < 70; lane++)
    print_line("", lane);
  for (int lane = 0; lane < 70; lane++)
    print_line("host ", lane);
  fflush(stdout);
}

static void the_host_follows_no_pointer_of_a_kernels(void) {
  int count = 5, results[2];
  char format[] = "hostile%n %p %s %999$s\n";
#pragma omp target map(to : format) map(count, results)
  {
    results[0] = fprintf(output(), format, &count, (void *)16, (char *)0);
    results[1] = fprintf((FILE *)64, "lost %d\n", 1);
  }
  CHECK(count == 5 && results[0] > 0 && results[1] < 0);
  // CHECK: hostile 0x10 (null) %999$s
}

/* Together the blocks are larger than the heap. */
static void freed_memory_is_used_again(void) {
  int good = 0;
  for (int round = 0; round < 4; round++) {
#pragma omp target parallel num_threads(4) map(good)
    {
      volatile char *block = malloc(1500000), *volatile too_large = malloc(1L << 50);
      block[0] = block[1499999] = (char)omp_get_thread_num();
#pragma omp barrier
#pragma omp atomic
      good += !too_large && block[0] == omp_get_thread_num() && block[1499999] == block[0];
      free((void *)block);
      free((void *)too_large);
    }
  }
  CHECK(good == 16);
}

static void other_calls_fail(void) {
  int failures = 0;
#pragma omp target map(failures)
  {
    char line[8];
    FILE *file = fopen("/no/such/folder/and/a/name/that/is/longer/than/one/packet/of/a/port", "r");
    failures += !file;
    failures += fgetc(input()) == EOF;
    failures += !fgets(line, sizeof line, input());
    failures += fseek(input(), 0, SEEK_SET) != 0;
    failures += remove("/no/such/file") != 0;
    failures += fclose(file ? file : input()) == EOF;
  }
  CHECK(failures == 6);
}

static void an_image_that_is_loaded_anew_is_served_anew(void) {
  CHECK(omp_pause_resource(omp_pause_hard, 0) == 0);
#pragma omp target
  puts("again");
  // CHECK: destructed
  // CHECK-NEXT: constructed
  // CHECK-NEXT: again
  // CHECK-NEXT: destructed
}

static void end_the_program(int how) {
#pragma omp target nowait
  {
    puts("last words");
    if (how == 0)
      _Exit(42);
    assert(how != 2);
    abort();
  }
#pragma omp taskwait
  puts("the region has ended");
}

int main(int count, char **arguments) {
  const char *mode = count > 1 ? arguments[1] : "";
  const char *endings[] = {"exit", "abort", "assert"};
  for (int how = 0; how < 3; how++)
    if (strcmp(mode, endings[how]) == 0)
      end_the_program(how);
  output_keeps_its_order();
  if (strcmp(mode, "print") == 0)
    return 0;
  many_lanes_print_whole_lines();
  the_host_follows_no_pointer_of_a_kernels();
  freed_memory_is_used_again();
  other_calls_fail();
  an_image_that_is_loaded_anew_is_served_anew();
  return 0;
}

// For each kind of finding: a loop whose data changes as it runs, and its twin with
// the advice followed as written. trace/advice.sh runs them.
// Usage: advice NAME faulty|mended

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { N = 4096, STEPS = 12, MANY = 1500 };

static long a[N], b[N];
/// All that the host has seen of the results.
static unsigned long digest;

static void see(const long *values, int count) {
  for (int i = 0; i < count; i++)
    digest = digest * 31 + (unsigned long)values[i];
}

static void refill(long *values, int step) {
  for (int i = 0; i < N; i++)
    values[i] = (long)i * (step + 1) + step;
}

#pragma omp declare target
static void mix(long *to, const long *from, int step) {
  for (int i = 0; i < N; i++)
    to[i] = (to[i] * 3 + from[i] + step + 1) % 1000003;
}

static long total(const long *values) {
  long sum = 0;
  for (int i = 0; i < N; i++)
    sum += values[i];
  return sum;
}
#pragma omp end declare target

static void reallocated(void) {
  for (int step = 0; step < STEPS; step++) {
    refill(a, step);
#pragma omp target map(tofrom : a) // reallocated
    mix(a, a, step);
    see(a, N);
  }
}

static void reallocated_mended(void) {
#pragma omp target data map(alloc : a)
  for (int step = 0; step < STEPS; step++) {
    refill(a, step);
#pragma omp target map(always, tofrom : a)
    mix(a, a, step);
    see(a, N);
  }
}

// The host resets an accumulator, so the same bytes are sent at each step.
static void resent(void) {
  for (int step = 0; step < STEPS; step++) {
    refill(a, 0);
#pragma omp target map(tofrom : a) // resent
    mix(a, a, step);
    see(a, N);
  }
}

static void resent_mended(void) {
#pragma omp target data map(to : a)
  for (int step = 0; step < STEPS; step++) {
    refill(a, 0);
#pragma omp target update to(a)
#pragma omp target map(tofrom : a)
    mix(a, a, step);
#pragma omp target update from(a)
    see(a, N);
  }
}

static void updating(int is_mended) {
#pragma omp target data map(alloc : a) map(tofrom : b)
  for (int step = 0; step < STEPS; step++) {
    const int changes = step % 4 == 0;
    if (changes)
      refill(a, step);
#pragma omp target update to(a) if (!is_mended || changes) // updated
#pragma omp target
    mix(b, a, step);
  }
  see(b, N);
}

static void updated(void) { updating(0); }
static void updated_mended(void) { updating(1); }

static void touch(void) {
  see(a, N);
  a[7] += 5;
}

static void returned(void) {
  for (int step = 0; step < STEPS; step++) {
#pragma omp target map(tofrom : a) // returned
    mix(a, a, step);
    if (step % 5 == 4)
      touch();
  }
  see(a, N);
}

static void returned_mended(void) {
#pragma omp target data map(tofrom : a)
  for (int step = 0; step < STEPS; step++) {
#pragma omp target map(tofrom : a)
    mix(a, a, step);
    if (step % 5 == 4) {
#pragma omp target update from(a)
      touch();
#pragma omp target update to(a)
    }
  }
  see(a, N);
}

static void exchanging(int is_mended) {
#pragma omp target data map(tofrom : a)
  for (int step = 0; step < STEPS; step++) {
    const int is_used = step % 5 == 4;
#pragma omp target
    mix(a, a, step);
#pragma omp target update from(a) if (!is_mended || is_used)
    if (is_used)
      touch();
#pragma omp target update to(a) if (!is_mended || is_used) // exchanged
  }
  see(a, N);
}

static void exchanged(void) { exchanging(0); }
static void exchanged_mended(void) { exchanging(1); }

static void unchanged(void) {
  for (int step = 0; step < STEPS; step++) {
    long sum;
    refill(a, step);
#pragma omp target map(from : sum) // unchanged
    sum = total(a);
    see(&sum, 1);
    see(a, N);
  }
}

static void unchanged_mended(void) {
  for (int step = 0; step < STEPS; step++) {
    long sum;
    refill(a, step);
#pragma omp target map(from : sum) map(to : a)
    sum = total(a);
    see(&sum, 1);
    see(a, N);
  }
}

static void overwrite_and_run(int step) {
  refill(a, 2 * step + 1);
#pragma omp target update to(a)
#pragma omp target
  mix(a, a, step);
}

static void unused(void) {
  for (int step = 0; step < STEPS; step++) {
    refill(a, 2 * step);
#pragma omp target data map(tofrom : a) // unused
    overwrite_and_run(step);
    see(a, N);
  }
}

static void unused_mended(void) {
  for (int step = 0; step < STEPS; step++) {
    refill(a, 2 * step);
#pragma omp target data map(from : a)
    overwrite_and_run(step);
    see(a, N);
  }
}

static void scattered(void) {
#pragma omp target data map(to : a) map(tofrom : b)
  for (int step = 0; step < STEPS; step++) {
    refill(a, step);
    for (int i = 0; i < 100; i++) {
#pragma omp target update to(a[i : 1]) // scattered
    }
#pragma omp target
    mix(b, a, step);
  }
  see(b, N);
}

static void scattered_mended(void) {
#pragma omp target data map(to : a) map(tofrom : b)
  for (int step = 0; step < STEPS; step++) {
    refill(a, step);
#pragma omp target update to(a[0 : 100])
#pragma omp target
    mix(b, a, step);
  }
  see(b, N);
}

static void scalars(void) {
  for (long step = 0; step < MANY; step++) {
    long scale = step + 2, x = step, y = 1;
#pragma omp target map(to : scale) map(tofrom : x, y) // scalars
    y += x *= scale;
    see(&x, 1);
    see(&y, 1);
  }
}

static void scalars_mended(void) {
  for (long step = 0; step < MANY; step++) {
    long scale = step + 2;
    struct {
      long x, y;
    } both = {step, 1};
#pragma omp target firstprivate(scale) map(tofrom : both)
    both.y += both.x *= scale;
    see(&both.x, 1);
    see(&both.y, 1);
  }
}

static void tiny(void) {
#pragma omp target data map(tofrom : a)
  for (int step = 1; step < MANY; step++) {
#pragma omp target
    a[step] += a[step - 1] + step;
  }
  see(a, N);
}

static void tiny_mended(void) {
#pragma omp target data map(tofrom : a)
#pragma omp target
  for (int step = 1; step < MANY; step++)
    a[step] += a[step - 1] + step;
  see(a, N);
}

static void host_part(int step) {
  usleep(1000);
  refill(b, step);
}

static void idle(void) {
  for (int step = 0; step < STEPS; step++) {
#pragma omp target map(tofrom : a)
    mix(a, a, step);
    host_part(step);
    see(a, N);
    see(b, N);
  }
}

static void idle_mended(void) {
  for (int step = 0; step < STEPS; step++) {
#pragma omp target map(tofrom : a) nowait
    mix(a, a, step);
    host_part(step);
#pragma omp taskwait
    see(a, N);
    see(b, N);
  }
}

#define TWINS(name) {#name, name, name##_mended}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*faulty)(void), (*mended)(void);
  } all[] = {TWINS(reallocated), TWINS(resent),    TWINS(updated), TWINS(returned),
             TWINS(exchanged),   TWINS(unchanged), TWINS(unused),  TWINS(scattered),
             TWINS(scalars),     TWINS(tiny),      TWINS(idle)};
  for (size_t i = 0; argc == 3 && i < sizeof all / sizeof *all; i++) {
    if (strcmp(argv[1], all[i].name) == 0) {
      (strcmp(argv[2], "mended") == 0 ? all[i].mended : all[i].faulty)();
      printf("%lu\n", digest);
      return digest == 0;
    }
  }
  return 2;
}

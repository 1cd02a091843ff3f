/* Makes up a valid mapping program from each seed, runs it, and prints a digest of all that the
 * host saw on the way. Any two runtimes must print the same.
 *
 * Usage: generated FIRST_SEED LAST_SEED [MISTAKE]
 *
 * The programs read stale data and drop results on purpose. With a last argument they are tidy and
 * do neither, but each makes one mistake of that kind for the sanitizer, unless the kind is `none`.
 */

// The peer is LLVM's runtime. No package has that of 21 or 23, so they must agree with 22.
// ON: ours all
// RUN: build
// RUN: peer=$((compiler > 20 ? 22 : compiler))
// RUN: as=peer compiler=$peer build
// RUN: run_directly LD_LIBRARY_PATH="$(openmp_libraries $peer)" ./peer 1 500
// RUN: expect 500 '^seed '
// RUN: mv out expected
// RUN: run ./generated 1 500
// RUN: diff expected out
// RUN: run OFFLOAD_FAST_PATHS=0 ./generated 1 500
// RUN: diff expected out

// ON: ours all cuda hip
// RUN: build
// RUN: as=peer device=host build
// RUN: run ./peer 1 20
// RUN: expect 20 '^seed '
// RUN: mv out expected
// RUN: run SIM_DELAY_US=20 ./generated 1 20
// RUN: diff expected out

// ON: ours 22
// RUN: build
// RUN: run ./generated 1 100
// RUN: mv out expected
// RUN: sanitize --silence stale_read,lost_result -- ./generated 1 100
// RUN: expect 1 '^offload: the sanitizer found 0 errors and 0 warnings$'
// RUN: lines '^seed ' | diff expected -
// RUN: run_sanitized ./generated 1 30 none

// Each planted mistake is caught, and nothing else is found.
// ON: ours 22
// RUN: build
// RUN: kinds=(unmapped_access out_of_bounds use_after_free uninitialised_read device_pointer_on_host)
// RUN: kinds+=(stale_read never_unmapped)
// RUN: if has_watchpoints; then kinds+=(lost_result); fi
// RUN: for kind in "${kinds[@]}"; do
// RUN:   for seed in {1..20}; do
// RUN:     sanitize -- ./generated "$seed" "$seed" "$kind"
// RUN:     expect 1 '^offload: (error|warning): '
// RUN:     expect 1 "^offload: (error|warning): $kind: "
// RUN:   done
// RUN: done

#include "../check.h"

#include <omp.h>

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A lane has at most one mapping, so that a section can be chosen to lie within it. */
enum { LANES = 4, WIDTH = 12, LISTS = 3, STEPS = 40, MAX_DEPTH = 4 };

typedef struct {
  unsigned tag, *items, total;
} list_t;
#pragma omp declare mapper(deep : list_t l) map(l, l.items[0 : WIDTH])

static unsigned cells[LANES * WIDTH], items[LISTS][WIDTH];
static list_t lists[LISTS];
static uint64_t state, digest;
/* Null unless the program is tidy. */
static const char *mistake;
static int steps_before_mistake;

static int below(int limit) {
  CHECK(limit > 0);
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (int)(state >> 33) % limit;
}

static void note(uint64_t value) { digest = (digest ^ value) * 1099511628211U; }
static bool is_present(const void *data) { return omp_target_is_present(data, 0); }

static void note_all(void) {
  for (int i = 0; i < LANES * WIDTH; i++)
    note(cells[i]), note(is_present(&cells[i]));
  for (int i = 0; i < LISTS; i++) {
    CHECK(lists[i].items == items[i]);
    note(lists[i].tag), note(lists[i].total), note(is_present(&lists[i]));
    for (int j = 0; j < WIDTH; j++)
      note(items[i][j]), note(is_present(&items[i][j]));
  }
}

/* Sections of `cells`. */

typedef struct {
  int first, count;
  bool is_new;
} section_t;

#define CELLS(section) cells [(section).first:(section).count]

static section_t choose_section(int lane) {
  int first = lane * WIDTH, end = first + WIDTH;
  while (first < end && !is_present(&cells[first]))
    first++;
  while (first < end && !is_present(&cells[end - 1]))
    end--;
  const bool is_new = first == end;
  first = is_new ? lane * WIDTH : first;
  first += below(end - first);
  return (section_t){first, 1 + below(end - first), is_new};
}

/* A tidy program fetches what its kernels have written before the host goes on. */
static void fetch_results(void) {
  for (int i = 0; mistake && i < LANES * WIDTH; i++) {
#pragma omp target update from(cells[i : 1])
  }
  for (int i = 0; mistake && i < LISTS; i++) {
#pragma omp target update from(lists[i : 1], items[i][0 : WIDTH])
  }
}

/* Storage that nothing was copied to may hold anything. */
static void define_if_new(section_t s) {
  const int first = s.first, end = s.is_new ? first + s.count : first;
#pragma omp target map(present, alloc : CELLS(s))
  for (int i = first; i < end; i++)
    cells[i] = i;
  fetch_results();
}

static void run_steps(int count, int depth);

#define PRAGMA(text) _Pragma(#text)
/* One case of a switch: a directive, and the statement that it governs or that follows it. */
#define CASE(number, directive, ...)                                                               \
  case number:                                                                                     \
    (void)0;                                                                                       \
    PRAGMA(omp directive) { __VA_ARGS__; }                                                         \
    break

// NOLINTBEGIN(bugprone-branch-clone): the directives differ

static void move_cells(int depth) {
  const section_t s = choose_section(below(LANES));
  switch (below(13)) {
    CASE(0, target enter data map(to : CELLS(s)));
    CASE(1, target enter data map(always, to : CELLS(s)));
    CASE(2, target enter data map(alloc : CELLS(s)), define_if_new(s));
    CASE(3, target exit data map(from : CELLS(s)));
    CASE(4, target exit data map(always, from : CELLS(s)));
    CASE(5, target exit data map(release : CELLS(s)));
    CASE(6, target exit data map(delete : CELLS(s)));
    CASE(7, target update to(CELLS(s)));
    CASE(8, target update from(CELLS(s)));
    CASE(9, target data map(tofrom : CELLS(s)), run_steps(below(5), depth + 1));
    CASE(10, target data map(to : CELLS(s)), run_steps(below(5), depth + 1));
    CASE(11, target data map(from : CELLS(s)), define_if_new(s), run_steps(below(5), depth + 1));
    CASE(12, target data map(ompx_hold, tofrom : CELLS(s)), run_steps(below(5), depth + 1));
  default:
    abort();
  }
}

static void mix(unsigned *into, int count, const unsigned *from) {
  for (int i = 0; i < count; i++)
    into[i] = into[i] * 31 + from[0];
}

static void compute_cells(void) {
  const int lane = below(LANES), other = (lane + 1 + below(LANES - 1)) % LANES;
  const section_t s = choose_section(lane), t = choose_section(other);
  unsigned *into = &cells[s.first], *from = &cells[t.first];
  const int count = s.count;
  const int way = below(4);
  switch (way == 2 && mistake ? 1 : way) {
    CASE(0, target map(tofrom : into [0:count]) map(to : from [0:1]), mix(into, count, from));
    CASE(1, target map(always, tofrom : into [0:count]) map(tofrom : from [0:t.count]),
         mix(into, count, from));
    CASE(2, target map(to : into [0:count]) map(always, to : from [0:t.count]),
         mix(into, count, from));
  default:
    (void)0;
#pragma omp target enter data map(to : from[0 : 1]) nowait depend(out : cells[0])
#pragma omp target map(tofrom : into[0 : count]) nowait depend(inout : cells[0])
    mix(into, count, from);
#pragma omp target update from(into[0 : count]) nowait depend(inout : cells[0])
#pragma omp target exit data map(from : from[0 : 1]) nowait depend(inout : cells[0])
#pragma omp taskwait
  }
}

/* Structs with pointers. A list is mapped only with its items, which may also be mapped alone. */

static void add_up(list_t *list) {
  for (int i = 0; i < WIDTH; i++)
    list->total += list->items[i] += list->tag;
}

/* LLVM's runtime never releases a struct that a mapper has mapped, so this one is mapped before. */
static void use_mapper(list_t *l, int depth) {
#pragma omp target data map(tofrom : l[0 : 1])
  switch (below(3)) {
    CASE(0, target map(mapper(deep), tofrom : l [0:1]), add_up(l));
    CASE(1, target map(mapper(deep), always, tofrom : l [0:1]), add_up(l));
    CASE(2, target data map(mapper(deep), tofrom : l [0:1]), run_steps(below(5), depth + 1));
  default:
    abort();
  }
}

static void use_lists(int depth) {
  list_t *l = &lists[below(LISTS)];
  unsigned *own = l->items;
  switch (below(7)) {
    CASE(0, target map(tofrom : l [0:1], l->items [0:WIDTH]), add_up(l));
    CASE(1, target data map(to : l [0:1], l->items [0:WIDTH]), run_steps(below(5), depth + 1));
    CASE(2, target data map(tofrom : own [0:WIDTH]), run_steps(below(5), depth + 1));
    CASE(3, target update to(l [0:1]));
    CASE(4, target update from(l [0:1], own [2:5]));
  default:
    use_mapper(l, depth);
  }
}

// NOLINTEND(bugprone-branch-clone)

static void change_on_host(void) {
  const unsigned value = below(1000);
  unsigned *cell = &cells[below(LANES * WIDTH)], *tag = &lists[below(LISTS)].tag;
  unsigned *item = &items[value % LISTS][below(WIDTH)];
  *cell = *tag = *item = value;
#pragma omp target update to(cell[0 : 1], tag[0 : 1], item[0 : 1]) if (mistake != NULL)
}

/* Mistakes. */

static bool is_due(const char *kind) { return strcmp(mistake, kind) == 0; }

static void plant_in_mapped(volatile unsigned *part, int at) {
  if (is_due("device_pointer_on_host")) {
#pragma omp target data use_device_ptr(part)
    (void)part[at];
  } else {
    part[at] += 1 + below(1000);
#pragma omp target
    (void)part[at];
#pragma omp target update to(part[at : 1])
  }
}

static void plant_in_unmapped(volatile unsigned *part, int count, int at) {
  const int outside = below(2) ? count : -1, is_write = below(2);
  list_t shallow = {.items = (unsigned *)part};
  if (is_due("unmapped_access")) {
#pragma omp target map(shallow)
    shallow.total = shallow.items[at];
  } else if (is_due("out_of_bounds")) {
#pragma omp target map(part[0 : count])
    is_write ? (void)(part[outside] = 1) : (void)part[outside];
  } else if (is_due("use_after_free")) {
    volatile unsigned *there = NULL;
#pragma omp target data map(part[0 : count])
    there = omp_get_mapped_ptr((void *)part, 0);
#pragma omp target is_device_ptr(there)
    is_write ? (void)(there[at] = 1) : (void)there[at];
  } else if (is_due("uninitialised_read")) {
#pragma omp target map(from : part[0 : count])
    for (int i = 0; i < count; i++)
      i == at ? (void)part[i] : (void)(part[i] = 1);
  } else if (is_due("lost_result")) {
#pragma omp target map(to : part[0 : count])
    part[at] += 1;
  } else if (is_due("never_unmapped")) {
    static unsigned forgotten[WIDTH];
#pragma omp target enter data map(to : forgotten[at : 1])
  }
}

/* False if the chosen lane does not allow this kind of mistake just now. */
static bool plant(void) {
  const section_t s = choose_section(below(LANES));
  const bool needs_mapping = is_due("device_pointer_on_host") || is_due("stale_read");
  if (needs_mapping == s.is_new)
    return false;
  if (needs_mapping)
    plant_in_mapped(&cells[s.first], below(s.count));
  else
    plant_in_unmapped(&cells[s.first], s.count, below(s.count));
  note_all();
  return true;
}

static void run_steps(int count, int depth) {
  for (int step = 0; step < count; step++) {
    if (steps_before_mistake > 0 || (steps_before_mistake == 0 && plant()))
      steps_before_mistake--;
    change_on_host();
    const int kind = depth < MAX_DEPTH ? below(4) : 0;
    if (kind == 0)
      compute_cells();
    else if (kind == 1)
      use_lists(depth);
    else
      move_cells(depth);
    fetch_results();
    note_all();
  }
}

int main(int count, char **arguments) {
  CHECK(count == 3 || count == 4);
  mistake = arguments[3];
  for (int i = 0; i < LISTS; i++)
    lists[i].items = items[i];
  const long last = strtol(arguments[2], NULL, 10);
  for (long seed = strtol(arguments[1], NULL, 10); seed <= last; seed++) {
    state = seed;
    steps_before_mistake = mistake ? below(STEPS) : -1;
    run_steps(STEPS, 0);
    while (steps_before_mistake >= 0)
      run_steps(1, 0);
    for (int i = 0; i < LANES * WIDTH; i++) {
#pragma omp target exit data map(delete : cells[i : 1])
    }
    printf("seed %ld: %016llx\n", seed, (unsigned long long)digest);
  }
  return 0;
}

/* Acquire and release, ours and the peers'. The number is that of threads, unless said. */

#include "measure.h"
#include "peers.h"

#include <offload.h>

#include <stdatomic.h>
#include <stdlib.h>

enum { SIZE = 32, HANDED_OVER = 64 };

static void *pool;

static int create(void *user, void **resource) {
  (void)user;
  return (*resource = malloc(1)) == NULL;
}

static void make_pool(size_t size) {
  const offload_pool_config_t config = {
      .struct_size = sizeof config, .create = create, .initial_size = size};
  MUST(pool_create(&config, (offload_pool_t *)&pool));
}

#define CYCLE(name, acquire, release)                                                              \
  static void name(void) {                                                                         \
    for (int i = 0; i < BATCH; i++) {                                                              \
      void *resource;                                                                              \
      MUST(acquire(pool, &resource));                                                              \
      MUST(release(pool, resource));                                                               \
    }                                                                                              \
  }

CYCLE(cycle, pool_acquire, pool_release)
CYCLE(cycle_locked, locked_pool_acquire, locked_pool_release)
CYCLE(cycle_queue, array_queue_acquire, array_queue_release)

WORK(ours) {
  make_pool(SIZE);
  measure(number, BATCH, cycle);
}

WORK(mutex_and_vector) {
  pool = locked_pool_create(SIZE);
  measure(number, BATCH, cycle_locked);
}

WORK(array_queue) {
  pool = array_queue_create(SIZE);
  measure(number, BATCH, cycle_queue);
}

static void **held;
static long held_count, oldest;

static void replace_oldest(void) {
  for (int i = 0; i < BATCH; i++) {
    MUST(pool_release(pool, held[oldest]));
    MUST(pool_acquire(pool, &held[oldest]));
    oldest = oldest + 1 == held_count ? 0 : oldest + 1;
  }
}

/* The number is that of resources out. The one held longest goes back, so no hint knows it. */
WORK(many_out) {
  make_pool(SIZE);
  held_count = number;
  MUST(!(held = (void **)calloc(held_count, sizeof *held)));
  for (long i = 0; i < held_count; i++)
    MUST(pool_acquire(pool, &held[i]));
  measure(1, BATCH, replace_oldest);
}

typedef struct {
  void *resources[HANDED_OVER];
} parcel_t;

static int (*take)(void *, void **), (*give_back)(void *, void *);

/* Each of two threads releases a parcel that the other acquired, and fills it for the other. */
static void swap_parcels(void) {
  static struct {
    _Alignas(128) _Atomic(parcel_t *) parcel;
  } mailboxes[2];
  static parcel_t parcels[2];
  static atomic_int threads;
  static _Thread_local parcel_t *parcel;
  static _Thread_local int own;
  if (!parcel) {
    own = threads++;
    parcel = &parcels[own];
  } else {
    parcel_t *received = NULL;
    for (int spins = 0; !received; spins++) {
      /* The other thread has gone home. */
      if (spins > 10000000)
        return;
      received = mailboxes[own].parcel ? atomic_exchange(&mailboxes[own].parcel, NULL) : NULL;
    }
    parcel = received;
    for (int i = 0; i < HANDED_OVER; i++)
      MUST(give_back(pool, parcel->resources[i]));
  }
  for (int i = 0; i < HANDED_OVER; i++)
    MUST(take(pool, &parcel->resources[i]));
  for (int spins = 0; mailboxes[!own].parcel && spins < 10000000; spins++) {
  }
  mailboxes[!own].parcel = parcel;
}

static int take_ours(void *own, void **resource) { return pool_acquire(own, resource); }
static int give_back_ours(void *own, void *resource) { return pool_release(own, resource); }

WORK(across_threads) {
  make_pool(SIZE);
  take = take_ours, give_back = give_back_ours;
  measure(2, HANDED_OVER, swap_parcels);
}

WORK(mutex_across_threads) {
  pool = locked_pool_create(2 * HANDED_OVER);
  take = locked_pool_acquire, give_back = locked_pool_release;
  measure(2, HANDED_OVER, swap_parcels);
}

/* No pool at all: a resource is a word on a cache line of its own, swapped once each way. */
static int swap(atomic_long *word, long from) {
  return *word != from || !atomic_compare_exchange_strong(word, &from, !from);
}

static int take_word(void *unused, void **word) {
  (void)unused;
  if (!*word) {
    MUST(!(*word = aligned_alloc(128, 128)));
    atomic_init((atomic_long *)*word, 0);
  }
  return swap(*word, 0);
}

static int give_back_word(void *unused, void *word) {
  (void)unused;
  return swap(word, 1);
}

WORK(words_across_threads) {
  take = take_word, give_back = give_back_word;
  measure(2, HANDED_OVER, swap_parcels);
}

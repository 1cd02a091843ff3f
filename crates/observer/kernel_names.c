#include "kernel_names.h"

#include "call_site.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Naming reads a file, so each call site's name is kept. A newer entry hides an older one. */
typedef struct entry {
  struct entry *next;
  const void *call_site, *key;
  char *name;
  atomic_uint generation;
} entry_t;

enum { BUCKETS = 251 };
static _Atomic(entry_t *) buckets[BUCKETS];
static atomic_uint generation;

void kernel_names_expire(void) { generation++; }

const char *kernel_name(const void *call_site, const void *key) {
  _Atomic(entry_t *) *bucket = &buckets[(uintptr_t)call_site % BUCKETS];
  const unsigned now = generation;
  entry_t *entry = *bucket;
  while (entry && (entry->call_site != call_site || entry->key != key))
    entry = entry->next;
  if (entry && entry->generation == now)
    return entry->name;

  /* No lock is held for this, which takes the loader's: constructors launch kernels under it. */
  char *name = call_site_describe(call_site, key);
  if (entry && name && strcmp(name, entry->name) == 0) {
    free(name);
    entry->generation = now;
    return entry->name;
  }
  entry = name ? malloc(sizeof *entry) : NULL;
  if (!entry) {
    free(name);
    return "target region";
  }
  *entry = (entry_t){*bucket, call_site, key, name, now};
  while (!atomic_compare_exchange_weak(bucket, &entry->next, entry))
    continue;
  return name;
}

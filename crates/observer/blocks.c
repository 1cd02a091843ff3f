#include "blocks.h"

#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void give_lock(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void keep_whole_across_forks(void) {
  pthread_atfork(take_lock, give_lock, give_lock);
}

static int compare(const void *left, const void *right) {
  const block_t *a = left, *b = right;
  if (a->address != b->address)
    return (uintptr_t)a->address < (uintptr_t)b->address ? -1 : 1;
  return a->device - b->device;
}

void blocks_add(block_t block) {
  block_t *added = malloc(sizeof *added);
  if (!added)
    return;
  *added = block;
  pthread_mutex_lock(&lock);
  block_t **node = (block_t **)tsearch(added, &tree, compare);
  const int is_kept = node && *node == added;
  if (node)
    **node = block;
  pthread_mutex_unlock(&lock);
  if (!is_kept)
    free(added);
} // NOLINT(clang-analyzer-unix.Malloc): the tree has it

block_t blocks_take(int device, const void *address) {
  block_t block = {.device = device, .address = address};
  pthread_mutex_lock(&lock);
  block_t **node = (block_t **)tfind(&block, &tree, compare);
  block_t *found = node ? *node : NULL;
  if (found) {
    block = *found;
    tdelete(found, &tree, compare);
  }
  pthread_mutex_unlock(&lock);
  free(found);
  return block;
}

/* The allocated blocks, since libomptarget gives only the address when it deletes one. */

#pragma once

#include <stddef.h>

typedef struct {
  int device;
  const void *address, *host_data;
  size_t size;
} block_t;

void blocks_add(block_t block);

/* Forgets a block and returns it. One that is not known has size 0. */
block_t blocks_take(int device, const void *address);

/* A program or library: as it is loaded, and its file, for the sections that are not. */

#pragma once

#include <link.h>
#include <stdbool.h>

typedef struct {
  struct dl_phdr_info loaded;
  const char *file;
  size_t file_size;
} object_t;

typedef struct {
  const char *name;
  uintptr_t start, end;
} symbol_t;

/* Finds the object that holds an address. False if none does. */
bool object_open(object_t *object, const void *address);
void object_close(const object_t *object);

bool object_has(const object_t *object, uintptr_t address, size_t size);

/* The function that holds an address. Its name is null if there is no symbol for it. */
symbol_t object_function(const object_t *object, uintptr_t address);

/* The kernels among its offload entries, each with its key as `start`. The caller frees them. */
symbol_t *object_kernels(const object_t *object, size_t *count);

/* A library that runs the program's code under the loader's lock. */

#pragma once

#include <offload.h>

/* The program defines these. The guest's constructor and destructor call them. */
void guest_is_opening(void);
void guest_is_closing(void);

/* Code that lies in the guest, for the program to give to the library. */
typedef struct {
  /* Its profiler counts records in `*records`, and then ends the process with status 0 when it is
   * detached. */
  offload_profiler_factory_t factory;
  int **records;
  /* Puts a function of the guest's, which calls the one that was there, in `memory_alloc`. */
  void (*interpose)(offload_backend_t *table);
} guest_t;

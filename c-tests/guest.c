#include "guest.h"

#include <unistd.h>

__attribute__((constructor)) static void opening(void) { guest_is_opening(); }
__attribute__((destructor)) static void closing(void) { guest_is_closing(); }

static int *records;

static void count(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)record, (void)data;
  ++*records;
}

static void end_process(void *user) { _exit(user != NULL); }

static int factory(offload_profiler_config_t *config) {
  config->on_record = count;
  config->on_detach = end_process;
  return 0;
}

static offload_backend_t behind;

static offload_status_t memory_alloc(void *device, uint32_t kind, size_t size, void **block) {
  return behind.memory_alloc(device, kind, size, block);
}

static void interpose(offload_backend_t *table) {
  behind = *table;
  table->memory_alloc = memory_alloc;
}

const guest_t guest = {factory, &records, interpose};

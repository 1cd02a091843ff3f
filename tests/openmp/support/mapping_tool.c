/* An OMPT tool for the callbacks that LLVM's runtime never makes. With TOOL_EMI it takes that form.
 */

#include <omp-tools.h>

#include <stdio.h>
#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static void on_map(ompt_id_t region, unsigned count, void **host, void **device, size_t *sizes,
                   unsigned *flags, const void *call_site) {
  for (unsigned i = 0; i < count; i++)
    printf("map size=%zu flags=%#x %s\n", sizes[i], flags[i],
           region && call_site && device[i] && device[i] != host[i] ? "whole" : "partial");
}

static void on_map_emi(ompt_data_t *region, unsigned count, void **host, void **device,
                       size_t *sizes, unsigned *flags, const void *call_site) {
  on_map(region->value, count, host, device, sizes, flags, call_site);
}

static void on_target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                          ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *region,
                          const void *call_site) {
  region->value = 1;
}

static void on_data_op(ompt_id_t region, ompt_id_t id, ompt_target_data_op_t type, void *from,
                       int from_device, void *to, int to_device, size_t size,
                       const void *call_site) {
  printf("operation type=%d size=%zu from=%d to=%d %s\n", type, size, from_device, to_device,
         call_site ? "placed" : "unplaced");
}

static void on_load(int device, const char *file, int64_t offset, void *in_file, size_t size,
                    void *on_host, void *on_device, uint64_t module) {
  printf("load %d %llx %.3s\n", device, (unsigned long long)module, (const char *)on_host + 1);
}

static void on_unload(int device, uint64_t module) {
  printf("unload %d %llx\n", device, (unsigned long long)module);
}

static int initialize(ompt_function_lookup_t lookup, int initial_device, ompt_data_t *data) {
  const ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
  setlinebuf(stdout); /* So that the runtime's messages come between lines. */
  set(ompt_callback_device_load, (ompt_callback_t)on_load);
  set(ompt_callback_device_unload, (ompt_callback_t)on_unload);
  set(ompt_callback_target_data_op, (ompt_callback_t)on_data_op);
  set(ompt_callback_target_map, (ompt_callback_t)on_map);
  if (getenv("TOOL_EMI")) {
    set(ompt_callback_target_emi, (ompt_callback_t)on_target_emi);
    set(ompt_callback_target_map_emi, (ompt_callback_t)on_map_emi);
  }
  return 1;
}

static void finalize(ompt_data_t *data) {}

ompt_start_tool_result_t *ompt_start_tool(unsigned omp_version, const char *runtime_version) {
  static ompt_start_tool_result_t tool = {.initialize = initialize, .finalize = finalize};
  return &tool;
}

#include "operations.h"

#include "blocks.h"
#include "client.h"
#include "cuda_times.h"
#include "devices.h"
#include "kernel_names.h"
#include "sources.h"
#include "trace_times.h"

#include <offload.h>

typedef struct {
  uint64_t id;
  int device;
  const void *call_site;
  source_t source;
  /* Its kind is 0 if the region is no range. */
  offload_record_t range;
} region_t;

typedef struct {
  /* Its kind is 0 if profilers are not to hear of it from us. */
  offload_record_t record;
  traced_t traced;
  /* Its device is null unless the library is to time the work. */
  cuda_expected_t timed;
  /* The thread's location, while our plugin's work has the operation's. */
  const offload_location_t *outer;
  bool has_set_location;
} operation_t;

/* A kernel on the host may take up another target task while it waits, so these nest. What nests
 * deeper than this shares the last place. */
enum { MAX_DEPTH = 8 };
static _Thread_local struct {
  region_t regions[MAX_DEPTH];
  operation_t operations[MAX_DEPTH];
  unsigned region_depth, operation_depth;
} own;

static unsigned top(unsigned depth) { return depth < MAX_DEPTH ? depth : MAX_DEPTH - 1; }

/* Outside any region, as in omp_target_alloc, this is one of all zeros. */
static region_t *current_region(void) { return &own.regions[top(own.region_depth)]; }

static uint64_t new_id(void) {
  static atomic_uint_fast64_t last;
  return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

/* Regions. */

static void trace_region(int kind, endpoint_t endpoint, const tool_data_t *task) {
  const region_t *region = current_region();
  device_t *device = device_find(region->device);
  trace_record_t record;
  if (!device || !trace_prepare(&device->trace, EVENT_TARGET, region->id, &record))
    return;
  record.target = (target_record_t){.kind = kind,
                                    .endpoint = endpoint,
                                    .device = region->device,
                                    .task_id = task ? task->value : 0,
                                    .region_id = region->id,
                                    .call_site = region->call_site};
  trace_add(&device->trace, &record);
}

static const char *name_of_region(int kind) {
  enum { NOWAIT = 8 };
  static const char *const names[] = {"target", "target enter data", "target exit data",
                                      "target update"};
  return names[(unsigned)((kind & ~NOWAIT) - 1) % 4];
}

static void begin_region(int kind, int device, const void *call_site) {
  own.region_depth++;
  region_t *region = current_region();
  region->id = new_id();
  region->device = device;
  region->call_site = call_site;
  source_read(&region->source, call_site);
  region->range.kind = 0;
  if (device_find(device) && own.region_depth < MAX_DEPTH) {
    region->range = (offload_record_t){.struct_size = sizeof region->range,
                                       .kind = OFFLOAD_KIND_RANGE,
                                       .name = name_of_region(kind),
                                       .location = &region->source.location};
    profiler_begin(&region->range);
  }
}

static void end_region(void) {
  region_t *region = current_region();
  region->source.location.variable = NULL;
  if (region->range.kind)
    profiler_end(&region->range);
  region->range.kind = 0;
  own.region_depth--;
}

void on_target(int kind, endpoint_t endpoint, int device, tool_data_t *task,
               tool_data_t *target_task, tool_data_t *data, const void *call_site) {
  if (endpoint & SCOPE_BEGIN)
    begin_region(kind, device, call_site);
  if (endpoint == SCOPE_END)
    trace_region(kind, endpoint, task);

  on_target_emi_t *emi = CLIENT_CALLBACK(on_target_emi_t, EVENT_TARGET_EMI);
  on_target_t *plain = CLIENT_CALLBACK(on_target_t, EVENT_TARGET);
  region_t *region = current_region();
  if (emi) {
    emi(kind, endpoint, device, task, target_task, data, call_site);
    /* The client matches records to regions by the id that it chose. */
    region->id = data->value ? data->value : region->id;
  } else if (plain) {
    data->value = region->id;
    plain(kind, endpoint, device, task, region->id, call_site);
  }

  if (endpoint != SCOPE_END)
    trace_region(kind, endpoint, task);
  if (endpoint & SCOPE_END && own.region_depth)
    end_region();
}

/* Operations. The client's callbacks run outside the time that is measured. */

static operation_t *push_operation(void) {
  operation_t *operation = &own.operations[top(own.operation_depth++)];
  operation->record = (offload_record_t){.struct_size = sizeof operation->record};
  operation->traced.trace = NULL;
  operation->timed.device = NULL;
  operation->has_set_location = false;
  return operation;
}

static operation_t *pop_operation(void) {
  return own.operation_depth ? &own.operations[top(--own.operation_depth)] : NULL;
}

/* Under our plugin the library reports the work, and needs only its location. */
static void begin_record(operation_t *operation, const device_t *device) {
  offload_record_t *record = &operation->record;
  if (device->reporter == REPORTED_BY_PLUGIN) {
    record->kind = 0;
    operation->has_set_location = !profiler_set_location(record->location, &operation->outer);
  } else if (device->timed && record->kind & (OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_TRANSFER)) {
    record->start_ns = profiler_now();
    operation->timed = (cuda_expected_t){.device = device->timed, .record = record};
    cuda_times_expect(&operation->timed);
  } else {
    profiler_begin(record);
  }
}

static void end_record(operation_t *operation) {
  if (operation->has_set_location)
    profiler_set_location(operation->outer, NULL);
  if (operation->timed.device) {
    cuda_times_expect(NULL);
    /* The plugin went another way, so the host's times are all there is. */
    operation->record.end_ns = profiler_now();
    operation->record.flags &= ~(uint32_t)OFFLOAD_RECORD_READABLE;
    if (!operation->timed.is_taken)
      profiler_report(&operation->record);
  } else if (operation->record.kind) {
    profiler_end(&operation->record);
  }
  traced_end(&operation->traced);
}

/* The id that the client chose. Outside a region it can only do so in an operation's callback. */
static uint64_t region_id(const tool_data_t *data) {
  return data && data->value ? data->value : current_region()->id;
}

static data_op_t without_async(data_op_t type) { return type & ~DATA_ASYNC; }

static device_t *device_of(const data_op_record_t *op) {
  const data_op_t type = without_async(op->type);
  return device_find(type == DATA_FROM_DEVICE || type == DATA_DELETE ? op->from_device
                                                                     : op->to_device);
}

static uint32_t kind_of(data_op_t type) {
  switch (without_async(type)) {
  case DATA_ALLOC:
    return OFFLOAD_KIND_ALLOC;
  case DATA_DELETE:
    return OFFLOAD_KIND_FREE;
  case DATA_TO_DEVICE:
  case DATA_FROM_DEVICE:
    return OFFLOAD_KIND_TRANSFER;
  default:
    return 0;
  }
}

static void describe_transfer(offload_record_t *record, const data_op_record_t *op) {
  const device_t *from = device_find(op->from_device), *to = device_find(op->to_device);
  if (!from || !to) {
    record->direction = to ? OFFLOAD_COPY_TO_DEVICE : OFFLOAD_COPY_TO_HOST;
  } else if (from == to) {
    record->direction = OFFLOAD_COPY_ON_DEVICE;
  } else {
    record->direction = OFFLOAD_COPY_PEER;
    record->device = to->profiler_number;
    record->peer_device = from->profiler_number;
  }
}

static void begin_data_op(data_op_record_t op, uint64_t region) {
  operation_t *operation = push_operation();
  device_t *device = device_of(&op);
  if (!device)
    return;
  const uint32_t kind = kind_of(op.type);
  block_t block = {.address = op.to, .host_data = op.from, .size = op.size};
  if (kind == OFFLOAD_KIND_FREE) {
    block = blocks_take(device->number, op.from);
    op.size = block.size;
  }
  if (kind && profiler_wanted(kind)) {
    offload_record_t *record = &operation->record;
    record->kind = kind;
    record->device = device->profiler_number;
    record->address = block.address;
    record->source = block.host_data;
    record->size = block.size;
    if (kind == OFFLOAD_KIND_TRANSFER)
      describe_transfer(record, &op);
    /* A GPU's copy back is only queued when it ends here, so it takes a stream that we know. */
    if (record->direction != OFFLOAD_COPY_TO_HOST || !device->is_gpu || device->timed)
      record->flags = OFFLOAD_RECORD_READABLE;
    const void *on_host = record->direction == OFFLOAD_COPY_TO_HOST ? op.to : block.host_data;
    record->location = source_of(&current_region()->source, on_host, block.size);
    begin_record(operation, device);
  }
  if (traced_begin(&operation->traced, &device->trace, EVENT_DATA_OP, kind, region))
    operation->traced.record.data_op = op;
}

static void end_data_op(data_op_record_t op) {
  operation_t *operation = pop_operation();
  if (!operation)
    return;
  const bool is_alloc = kind_of(op.type) == OFFLOAD_KIND_ALLOC;
  if (is_alloc) {
    operation->record.address = operation->traced.record.data_op.to = op.to;
    operation->record.status = op.to || !op.size ? OFFLOAD_OK : OFFLOAD_ERROR_OUT_OF_MEMORY;
  }
  end_record(operation);
  if (is_alloc && op.to)
    blocks_add((block_t){op.to_device, op.to, op.from, op.size});
}

void on_data_op(endpoint_t endpoint, tool_data_t *target_task, tool_data_t *region, uint64_t *id,
                data_op_t type, void *from, int from_device, void *to, int to_device, size_t size,
                const void *call_site) {
  data_op_record_t op = {0, type, from, from_device, to, to_device, size, 0, call_site};
  if (endpoint == SCOPE_END)
    end_data_op(op);
  else
    *id = new_id();

  on_data_op_emi_t *emi = CLIENT_CALLBACK(on_data_op_emi_t, EVENT_DATA_OP_EMI);
  on_data_op_t *plain = CLIENT_CALLBACK(on_data_op_t, EVENT_DATA_OP);
  if (emi)
    emi(endpoint, target_task, region, id, type, from, from_device, to, to_device, size, call_site);
  else if (plain && endpoint != SCOPE_END)
    plain(current_region()->id, *id, type, from, from_device, to, to_device, size, call_site);

  op.id = *id;
  if (endpoint != SCOPE_END)
    begin_data_op(op, region_id(region));
  if (endpoint == SCOPE_BEGIN_END)
    end_data_op(op);
}

static void begin_kernel(uint64_t id, unsigned teams, uint64_t region_id) {
  operation_t *operation = push_operation();
  region_t *region = current_region();
  device_t *device = device_find(region->device);
  if (!device)
    return;
  if (profiler_wanted(OFFLOAD_KIND_KERNEL)) {
    offload_record_t *record = &operation->record;
    record->kind = OFFLOAD_KIND_KERNEL;
    record->device = device->profiler_number;
    record->location = source_of(&region->source, NULL, 0);
    if (device->reporter == REPORTED_HERE)
      record->name = kernel_name(region->call_site, region->source.construct.kernel);
    /* With no clause, the runtime has yet to choose. */
    if (teams != 0 && teams <= INT32_MAX) {
      record->grid[0] = teams;
      record->grid[1] = record->grid[2] = 1;
    }
    begin_record(operation, device);
  }
  if (traced_begin(&operation->traced, &device->trace, EVENT_SUBMIT, OFFLOAD_KIND_KERNEL,
                   region_id))
    operation->traced.record.kernel = (kernel_record_t){.id = id, .requested_teams = teams};
}

static void end_kernel(void) {
  operation_t *operation = pop_operation();
  if (operation)
    end_record(operation);
}

void on_submit(endpoint_t endpoint, tool_data_t *region, uint64_t *id, unsigned teams) {
  if (endpoint == SCOPE_END)
    end_kernel();
  else
    *id = new_id();

  on_submit_emi_t *emi = CLIENT_CALLBACK(on_submit_emi_t, EVENT_SUBMIT_EMI);
  on_submit_t *plain = CLIENT_CALLBACK(on_submit_t, EVENT_SUBMIT);
  if (emi)
    emi(endpoint, region, id, teams);
  else if (plain && endpoint != SCOPE_END)
    plain(current_region()->id, *id, teams);

  if (endpoint != SCOPE_END)
    begin_kernel(*id, teams, region_id(region));
  if (endpoint == SCOPE_BEGIN_END)
    end_kernel();
}

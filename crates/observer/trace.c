#include "trace.h"

#include <offload.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

#define BIT(event) ((uint64_t)1 << (event))

static const uint64_t PLAIN_EVENTS = BIT(EVENT_TARGET) | BIT(EVENT_DATA_OP) | BIT(EVENT_SUBMIT);
enum { PLAIN_TO_EMI = EVENT_TARGET_EMI - EVENT_TARGET };

/* The client's buffer callbacks run under this lock, so that none comes after a stop. They may
 * flush or stop any device, hence one lock for all, which its holder may take again. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local unsigned lock_depth;

/* All of them, since to some tools a null device means every device, later ones too. */
static _Atomic(trace_t *) traces;
static atomic_uint_fast64_t events_of_all;
#define FOR_EACH(trace, given)                                                                     \
  for (trace_t * (trace) = (given) ?: traces; trace; (trace) = (given) ? NULL : (trace)->next)

static void lock(void) {
  if (lock_depth++ == 0)
    pthread_mutex_lock(&mutex);
}

static void unlock(void) {
  if (--lock_depth == 0)
    pthread_mutex_unlock(&mutex);
}

/* Buffers. A cursor is a record's address, and 0 stands for no record. */

static size_t padding_of(const char *buffer) {
  return -(uintptr_t)buffer % alignof(trace_record_t);
}

static bool has_room(const trace_t *trace) {
  return trace->buffer && trace->used + sizeof(trace_record_t) <= trace->capacity;
}

static void give_buffer_back(trace_t *trace) {
  char *buffer = trace->buffer;
  if (!buffer)
    return;
  trace->buffer = NULL;
  const size_t padding = padding_of(buffer);
  if (trace->used == padding)
    trace->complete(trace->device, buffer, 0, 0, true);
  else
    trace->complete(trace->device, buffer, trace->used, (uintptr_t)(buffer + padding), true);
}

static void borrow_buffer(trace_t *trace) {
  void *buffer = NULL;
  size_t size = 0;
  trace->request(trace->device, &buffer, &size);
  if (size == 0 || !buffer) {
    /* By the specification, that ends recording until the next start. */
    trace->is_started = false;
    return;
  }
  trace->buffer = buffer;
  trace->capacity = size;
  trace->used = padding_of(buffer);
}

void trace_add(trace_t *trace, const trace_record_t *record) {
  lock();
  if (trace->is_started && !trace->buffer)
    borrow_buffer(trace);
  if (trace->is_started && has_room(trace)) {
    memcpy(trace->buffer + trace->used, record, sizeof *record);
    trace->used += sizeof *record;
  }
  if (!trace->is_started || !has_room(trace))
    give_buffer_back(trace);
  unlock();
}

bool trace_prepare(trace_t *trace, event_t plain_event, uint64_t region_id,
                   trace_record_t *record) {
  const event_t emi_event = plain_event + PLAIN_TO_EMI;
  const uint64_t events = trace->events;
  if (!trace->is_started || trace->is_paused || !(events & (BIT(plain_event) | BIT(emi_event))))
    return false;
  *record = (trace_record_t){.event = events & BIT(emi_event) ? emi_event : plain_event,
                             .time = profiler_now(),
                             .thread = (uint64_t)gettid(),
                             .region_id = region_id};
  return true;
}

/* A flush takes in the work that is still running, but not from within a buffer callback: the
 * thread that has those records may be waiting for the lock. */
static void await_work(const trace_t *trace) {
  if (trace->awaited && lock_depth == 0)
    profiler_flush(0);
}

/* The entry points. */

static void change_events(atomic_uint_fast64_t *events, unsigned enable, unsigned event) {
  if (enable)
    *events |= event ? BIT(event) : PLAIN_EVENTS;
  else
    *events &= event ? ~BIT(event) : 0;
}

static set_result_t set_trace_ompt(trace_t *device, unsigned enable, unsigned event) {
  const uint64_t all = PLAIN_EVENTS | PLAIN_EVENTS << PLAIN_TO_EMI;
  if (event >= EVENT_LIMIT)
    return SET_ERROR;
  if (event && !(all & BIT(event)))
    return SET_NEVER;
  if (!device)
    change_events(&events_of_all, enable, event);
  FOR_EACH(trace, device)
  change_events(&trace->events, enable, event);
  return SET_ALWAYS;
}

static int start_trace(trace_t *device, on_buffer_request_t *request,
                       on_buffer_complete_t *complete) {
  bool has_started = false;
  if (!request || !complete)
    return false;
  FOR_EACH(trace, device) {
    if (trace->on_start)
      trace->on_start();
    lock();
    give_buffer_back(trace);
    trace->request = request;
    trace->complete = complete;
    trace->is_paused = false;
    has_started |= trace->is_started = !trace->is_closed;
    unlock();
  }
  return has_started;
}

static int pause_trace(trace_t *device, int is_paused) {
  FOR_EACH(trace, device)
  trace->is_paused = is_paused;
  return true;
}

static int hand_over(trace_t *device, bool stops) {
  FOR_EACH(trace, device) {
    await_work(trace);
    lock();
    trace->is_started = trace->is_started && !stops;
    give_buffer_back(trace);
    unlock();
  }
  return true;
}

static int flush_trace(trace_t *device) { return hand_over(device, false); }
static int stop_trace(trace_t *device) { return hand_over(device, true); }

static int get_device_num_procs(const trace_t *device) {
  const trace_t *trace = device ?: traces;
  return trace ? trace->processors : 0;
}

static int advance_buffer_cursor(trace_t *trace, void *buffer, size_t size, uint64_t cursor,
                                 uint64_t *next) {
  (void)trace;
  const uint64_t start = (uintptr_t)buffer, following = cursor + sizeof(trace_record_t);
  if (!next || !cursor || cursor < start || following + sizeof(trace_record_t) > start + size)
    return false;
  *next = following;
  return true;
}

static trace_record_t *get_record_ompt(char *buffer, uint64_t cursor) {
  const bool is_within = buffer && cursor >= (uintptr_t)buffer;
  return is_within ? (trace_record_t *)(buffer + (cursor - (uintptr_t)buffer)) : NULL;
}

static record_type_t get_record_type(char *buffer, uint64_t cursor) {
  return get_record_ompt(buffer, cursor) ? RECORD_OMPT : RECORD_INVALID;
}

/* All records are in OMPT's own format. */
static set_result_t set_trace_native(trace_t *trace, int enable, int flags) {
  (void)trace, (void)enable, (void)flags;
  return SET_NEVER;
}

static void *get_record_native(void *buffer, uint64_t cursor, uint64_t *operation_id) {
  (void)buffer, (void)cursor, (void)operation_id;
  return NULL;
}

static void *get_record_abstract(void *native_record) {
  (void)native_record;
  return NULL;
}

/* Device time is that of our records, and host time is that of omp_get_wtime. */

static uint64_t epoch_ns;
static double epoch_seconds;

void trace_set_clock(lookup_t runtime_lookup) {
  Dl_info runtime;
  void *library = dladdr((void *)runtime_lookup, &runtime)
                      ? dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                      : NULL;
  if (!library)
    return;
  double (*wall_time)(void) = (double (*)(void))dlsym(library, "omp_get_wtime");
  /* The quickest of a few readings is the one that nothing interrupted. */
  uint64_t quickest = UINT64_MAX;
  for (int reading = 0; wall_time && reading < 5; reading++) {
    const uint64_t before = profiler_now();
    const double seconds = wall_time();
    const uint64_t taken = profiler_now() - before;
    if (taken < quickest) {
      quickest = taken;
      epoch_ns = before + taken / 2;
      epoch_seconds = seconds;
    }
  }
  dlclose(library);
}

static uint64_t get_device_time(trace_t *trace) {
  (void)trace;
  return profiler_now();
}

static double translate_time(trace_t *trace, uint64_t time) {
  (void)trace;
  return epoch_seconds + (double)(int64_t)(time - epoch_ns) / 1e9;
}

function_t trace_lookup(const char *name) {
#define ENTRY(function)                                                                            \
  {                                                                                                \
    "ompt_" #function, (function_t)(function)                                                      \
  }
  static const struct {
    const char *name;
    function_t function;
  } entries[] = {
      ENTRY(set_trace_ompt),    ENTRY(set_trace_native),    ENTRY(start_trace),
      ENTRY(pause_trace),       ENTRY(flush_trace),         ENTRY(stop_trace),
      ENTRY(get_record_type),   ENTRY(get_record_ompt),     ENTRY(advance_buffer_cursor),
      ENTRY(get_device_time),   ENTRY(translate_time),      ENTRY(get_device_num_procs),
      ENTRY(get_record_native), ENTRY(get_record_abstract),
  };
  for (size_t i = 0; i < sizeof entries / sizeof *entries; i++)
    if (strcmp(name, entries[i].name) == 0)
      return entries[i].function;
  return NULL;
}

/* The parent delivers the records that were waiting. */
static void start_afresh_in_child(void) {
  mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  if (lock_depth)
    pthread_mutex_lock(&mutex);
  for (trace_t *trace = traces; trace; trace = trace->next) {
    trace->used = padding_of(trace->buffer);
    trace->awaited = 0;
  }
}

void trace_initialize(trace_t *trace, int device, int processors, void (*on_start)(void)) {
  *trace =
      (trace_t){.next = traces, .device = device, .processors = processors, .on_start = on_start};
  while (!atomic_compare_exchange_weak(&traces, &trace->next, trace))
    continue;
  trace->events |= events_of_all;
  if (!trace->next)
    pthread_atfork(NULL, NULL, start_afresh_in_child);
}

void trace_reopen(trace_t *trace) { trace->is_closed = false; }

void trace_close(trace_t *trace) {
  trace->is_closed = true;
  stop_trace(trace);
}

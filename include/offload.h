/* offload: pools, profiler hooks, a device-binary parser, and devices.
 * SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
 * Written by cbindgen from src/abi and src/capi. To change it, edit those: scripts/header.sh.
 *
 * These rules hold for every function, and its own comment adds only what is particular to it.
 *
 * Errors    A call returns a status, and results through pointers. A failed call leaves them
 *           alone, and offload_last_error() says why. Any call may return INVALID_ARGUMENT,
 *           INVALID_HANDLE, OUT_OF_MEMORY, FORKED or INTERNAL, each after OFFLOAD_ERROR_.
 *           "Those of a device" are DRIVER, DEVICE_LOST and UNSUPPORTED.
 * Aborting  The library never exits. It aborts in one case: malloc fails for one of its own small
 *           records. A size that the caller or a file chose gives OUT_OF_MEMORY, and each of its
 *           queues is bounded: at the bound the caller waits, or in a callback gets EXHAUSTED.
 * Threads   Every call may be made from any thread, at the same time as any other. A
 *           pthread_cancel takes effect after the call. No callback runs under one of our locks.
 * Ownership The library keeps no pointer that it is given, unless the comment says so. What it
 *           hands out is its own, unless the comment names the call that ends it.
 * Handles   A null, stale or twice-destroyed handle is an error, in any order of teardown.
 * Structs   Zero a struct, then set struct_size to its sizeof. Zero in a field is its default.
 *           Structs only grow, so a program runs with any later release of the library.
 * Process   Loading the library starts no thread and calls no driver. It may be called from atexit,
 *           and from constructors and destructors, under dlopen and dlclose too. A forked child
 *           starts afresh, with no profiler and no runtime, and gets FORKED from what it inherited.
 */

#ifndef OFFLOAD_H
#define OFFLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* === Statuses and versions ==================================================================== */

// The release of this header: major * 10000 + minor * 100 + patch.
#define OFFLOAD_VERSION 300

// `OFFLOAD_OK`, or one of `OFFLOAD_ERROR_*`. Later releases may add errors.
typedef int32_t offload_status_t;

// The call succeeded.
#define OFFLOAD_OK 0

// An argument is null, out of range, or at odds with another.
#define OFFLOAD_ERROR_INVALID_ARGUMENT 1
// A handle is null, stale, or of another kind.
#define OFFLOAD_ERROR_INVALID_HANDLE 2
// Host or device memory ran out.
#define OFFLOAD_ERROR_OUT_OF_MEMORY 3
// A bounded pool or a fixed table has nothing free.
#define OFFLOAD_ERROR_EXHAUSTED 4
// A wait ran out of time.
#define OFFLOAD_ERROR_TIMEOUT 5
// A resource or block was given back twice, or to an owner that never gave it out.
#define OFFLOAD_ERROR_NOT_HELD 6
// A value or name is already there.
#define OFFLOAD_ERROR_DUPLICATE 7
// One of the caller's own functions reported a failure; the message has its code.
#define OFFLOAD_ERROR_CALLBACK 8
// A binary is damaged, or beyond the parser's limits.
#define OFFLOAD_ERROR_INVALID_BINARY 9
// The request is understood, but this release, backend or device cannot do it.
#define OFFLOAD_ERROR_UNSUPPORTED 10
// There is no such image, kernel, global, device or backend.
#define OFFLOAD_ERROR_NOT_FOUND 11
// The runtime has not been started in this process.
#define OFFLOAD_ERROR_NOT_STARTED 12
// The driver refused a call; the message has its code.
#define OFFLOAD_ERROR_DRIVER 13
// The device had a fatal fault and takes no more work. Only a new process is sure to get it back,
// and its driver may fail its other devices too.
#define OFFLOAD_ERROR_DEVICE_LOST 14
// The object belongs to the process that this one was forked from.
#define OFFLOAD_ERROR_FORKED 15
// A bug in this library.
#define OFFLOAD_ERROR_INTERNAL 16

// Says what this thread's last failed call was doing, and why it failed; empty if none has. The
// text is valid until the thread's next failure.
const char *offload_last_error(void);

// A status in a word or two. The text is static.
const char *offload_status_name(offload_status_t status);

// The release of the library that is running, in the form of `OFFLOAD_VERSION`.
uint32_t offload_version(void);

/* === Pools ==================================================================================== */

// A timeout that never runs out.
#define OFFLOAD_WAIT_FOREVER UINT64_MAX

// What a pool holds. The callbacks run on a thread that called the pool, with no lock held, and
// may call this library. Only one `create` of a pool runs at a time, and those who find the pool
// empty wait for it. So if constructors use the pool, `create` must not call `dlopen` or `dlsym`,
// or they must call `pool_acquire_wait` with a timeout.
typedef struct offload_pool_config_t {
  // `sizeof` this struct.
  size_t struct_size;
  // Given to the callbacks. It must stay valid until `pool_destroy` returns.
  void *user;
  // Makes a resource, and returns 0 on success.
  int (*create)(void *user, void **resource);
  // Destroys a resource, and returns 0 on success. Null if there is nothing to do.
  int (*destroy)(void *user, void *resource);
  // How many resources `pool_create` makes.
  size_t initial_size;
  // The most that there may be; 0 for no bound.
  size_t max_size;
  // Says why `create` or `destroy` has just returned `code` on this thread. The text is copied
  // into the caller's `offload_last_error()`. The function and its result may be null.
  const char *(*describe)(void *user, int code);
} offload_pool_config_t;

// A pool of resources. Any pointer-sized value is a resource, null included.
typedef struct offload_pool_s *offload_pool_t;

// A pool's counters. While other threads work they are not of one instant.
typedef struct offload_pool_stats_t {
  // `sizeof` this struct; set by the caller.
  size_t struct_size;
  // Resources that exist.
  size_t size;
  // Resources that are out.
  size_t in_use;
  // Resources ever handed out.
  uint64_t acquires;
  // Resources ever made.
  uint64_t created;
  // Resources ever destroyed.
  uint64_t destroyed;
  // Calls of `create` that failed.
  uint64_t create_failures;
} offload_pool_stats_t;

// Makes a pool and its first resources. The caller ends it with `pool_destroy`.
//
// Errors: CALLBACK if `initial_size` is not 0 and no resource could be made.
offload_status_t pool_create(const offload_pool_config_t *config, offload_pool_t *pool);

// Takes a resource, which is the caller's until `pool_release`. When one is free, this takes no
// lock, system call or allocation. An empty pool doubles, and keeps whatever it could make.
//
// Errors: EXHAUSTED if `max_size` are out; CALLBACK if nothing could be made; DUPLICATE if
// `create` gave a value that the pool holds. The caller may try again after each.
offload_status_t pool_acquire(offload_pool_t pool, void **resource);

// As `pool_acquire`, but if `max_size` are out it waits for a release: up to `timeout_ns`, or
// with `OFFLOAD_WAIT_FOREVER` until the pool is destroyed. The timeout also ends a wait for
// another thread's `create`.
//
// Errors: TIMEOUT, CALLBACK, DUPLICATE.
offload_status_t pool_acquire_wait(offload_pool_t pool, uint64_t timeout_ns, void **resource);

// As `pool_acquire`, for `count` resources: the caller gets all of them or none. Each goes back
// with a `pool_release` of its own. While the call runs, others may find some of them out.
//
// Errors: those of `pool_acquire`.
offload_status_t pool_acquire_many(offload_pool_t pool, size_t count, void **resources);

// Gives a resource back, from any thread.
//
// Errors: NOT_HELD for a second release or another pool's resource; nothing changes.
offload_status_t pool_release(offload_pool_t pool, void *resource);

// Destroys free resources until at most `keep` free ones are left.
//
// Errors: CALLBACK if a `destroy` failed; the resources have left the pool all the same.
offload_status_t pool_trim(offload_pool_t pool, size_t keep);

// Reads a pool's counters.
offload_status_t pool_stats(offload_pool_t pool, offload_pool_stats_t *stats);

// Destroys the pool and each of its resources exactly once, those still out included. Calls that
// come later, race with it or are waiting get INVALID_HANDLE. When it returns, no other thread
// is in the pool's callbacks.
//
// Errors: CALLBACK if a `destroy` failed, after all have run; INVALID_ARGUMENT for a device's
// pool, which goes with its device.
offload_status_t pool_destroy(offload_pool_t pool);

/* === Profilers ================================================================================ */

// A device is ready: `name`. Kinds are bits, so that `|` makes a set of them.
#define OFFLOAD_KIND_DEVICE_INIT (1 << 0)
// A device is gone.
#define OFFLOAD_KIND_DEVICE_DEINIT (1 << 1)
// An image was loaded: `address` names the module, and `size` is the image's.
#define OFFLOAD_KIND_LOAD (1 << 2)
// The module at `address` was unloaded.
#define OFFLOAD_KIND_UNLOAD (1 << 3)
// Memory was allocated: `address`, `size`, `memory_kind`, and the host pointer in `source`.
#define OFFLOAD_KIND_ALLOC (1 << 4)
// Memory was freed; fields as for `OFFLOAD_KIND_ALLOC`.
#define OFFLOAD_KIND_FREE (1 << 5)
// A kernel ran: `name`, `grid`, `block`, and dynamic shared memory in `size`.
#define OFFLOAD_KIND_KERNEL (1 << 6)
// `size` bytes went from `source` to `address`: `direction`, `peer_device`.
#define OFFLOAD_KIND_TRANSFER (1 << 7)
// `size` bytes at `address` were filled.
#define OFFLOAD_KIND_FILL (1 << 8)
// A thread waited for a stream, an event or a device.
#define OFFLOAD_KIND_SYNCHRONIZE (1 << 9)
// A device's clock factors changed: `clock_slope`, `clock_offset`.
#define OFFLOAD_KIND_CLOCK (1 << 10)
// The device's pool called `name` now has `size` resources out.
#define OFFLOAD_KIND_POOL (1 << 11)
// A phase of the program, called `name`. From `profiler_begin` to `profiler_end`, on one thread,
// it is the `range` of all that this thread asks for. Ranges nest.
#define OFFLOAD_KIND_RANGE (1 << 12)
// An instant of the program, called `name`, for `profiler_report`.
#define OFFLOAD_KIND_MARK (1 << 13)
// The event at `address` was recorded on `stream`. The times are those of the call.
#define OFFLOAD_KIND_EVENT_RECORD (1 << 14)
// `stream` was held back until the event at `address` was reached.
#define OFFLOAD_KIND_STREAM_WAIT (1 << 15)
// A host function ran on `stream`.
#define OFFLOAD_KIND_HOST_FUNCTION (1 << 16)
// `stream` is now called `name`.
#define OFFLOAD_KIND_STREAM_NAME (1 << 17)
// `device` is OpenMP's device number `size`, and reports its own work, so `offload trace` does not
// count that work again. A plugin reports this before OMPT's `device_initialize`, as it initialises
// the device. A runtime that also reports each construct's range sets `construct`.
#define OFFLOAD_KIND_OPENMP_DEVICE (1 << 18)

// The range is an OpenMP `target` region.
#define OFFLOAD_CONSTRUCT_TARGET 1
// The range is `target enter data`, or the start of `target data`.
#define OFFLOAD_CONSTRUCT_ENTER_DATA 2
// The range is `target exit data`, or the end of `target data`.
#define OFFLOAD_CONSTRUCT_EXIT_DATA 3
// The range is `target update`.
#define OFFLOAD_CONSTRUCT_UPDATE 4
// Added to one of the above: the construct has a `nowait` clause.
#define OFFLOAD_CONSTRUCT_NOWAIT 8

// Record flag: a runtime did this for itself.
#define OFFLOAD_RECORD_IMPLICIT (1 << 0)
// Record flag: this happened before the profiler was attached. Its times may be 0.
#define OFFLOAD_RECORD_REPLAYED (1 << 1)
// Record flag: this range need not nest, and may end on any thread. It holds only the
// operations whose location names it.
#define OFFLOAD_RECORD_DETACHED (1 << 2)
// Record flag: this copy's `size` bytes lie in rows, with gaps between them.
#define OFFLOAD_RECORD_STRIDED (1 << 3)
// Record flag, from a plugin only: the tracer may read this copy's host end, to hash it. It has
// the bytes copied during `profiler_end` or `profiler_report`, or with `offload_stream_submit`,
// right after the copy in the stream's order.
#define OFFLOAD_RECORD_READABLE (1 << 4)

// The times were taken on the host, around the call.
#define OFFLOAD_TIMING_HOST 0
// The times were taken on the device, and converted to host time.
#define OFFLOAD_TIMING_DEVICE 1
// The work was queued at the start and seen to be over at the end; it ran somewhere between.
#define OFFLOAD_TIMING_BOUNDS 2
// For `profiler_report` only: the times are ticks, to convert by the device's last clock record.
#define OFFLOAD_TIMING_DEVICE_TICKS 3

// Profiler flag: it also wants what runtimes do for themselves.
#define OFFLOAD_PROFILER_IMPLICIT (1 << 0)

// Flush flag: do not wait for work that is still running, nor for another thread's callback.
#define OFFLOAD_FLUSH_NO_WAIT (1 << 0)

// Where in a program's source an operation comes from. What is not known is null or 0.
typedef struct offload_location_t {
  // `sizeof` this struct.
  size_t struct_size;
  // The source file.
  const char *file;
  // The function, mangled or not.
  const char *function;
  // The variable that is allocated, copied or freed.
  const char *variable;
  // The return address of the program's call.
  const void *code;
  // The line, counting from 1.
  uint32_t line;
  // Zero.
  uint32_t reserved;
  // If not 0, the `correlation` of a detached range that the operation is in, in place of its
  // thread's. A range that nests is always in its thread's.
  uint64_t range;
} offload_location_t;

// One operation or event. Its kind says which of the fields from `name` to `memory_kind` count.
typedef struct offload_record_t {
  // `sizeof` this struct, as its maker has it.
  size_t struct_size;
  // One of `OFFLOAD_KIND_*`.
  uint32_t kind;
  // A set of `OFFLOAD_RECORD_*`.
  uint32_t flags;
  // Whether the operation succeeded.
  offload_status_t status;
  // One of `OFFLOAD_TIMING_*`.
  uint32_t timing;
  // The device's number, unique in the process.
  int32_t device;
  // The thread that asked for the operation, as `gettid` numbers it.
  uint32_t thread;
  // The stream's number on its device, or 0 for none.
  uint64_t stream;
  // The same at an operation's beginning and end, and unique in the process.
  uint64_t correlation;
  // When the host asked for the operation, on the clock of `profiler_now`.
  uint64_t queued_ns;
  // When it started.
  uint64_t start_ns;
  // When it ended; never before its start.
  uint64_t end_ns;
  // The name of the kernel, device, pool, range, mark or stream. A profiler never sees null.
  const char *name;
  // The block, the destination, or the module.
  const void *address;
  // A copy's source, or the host data that a block stands for.
  const void *source;
  // Bytes, or a count.
  uint64_t size;
  // One of `OFFLOAD_COPY_*`.
  uint32_t direction;
  // With `OFFLOAD_COPY_PEER`, the number of the device that the bytes came from.
  int32_t peer_device;
  // Blocks along each side.
  uint32_t grid[3];
  // Threads along each side of a block.
  uint32_t block[3];
  // Host time is `clock_slope` * device ticks + `clock_offset`.
  double clock_slope;
  // The host time at the device's tick 0.
  double clock_offset;
  // One of `OFFLOAD_MEMORY_*`.
  uint32_t memory_kind;
  // Zero.
  uint32_t reserved;
  // The `correlation` of the range that it was asked for in, or 0. The library fills it in.
  uint64_t range;
  // Where it comes from, or null.
  const offload_location_t *location;
  // With `OFFLOAD_TIMING_DEVICE`, how far the span may be from its true place in host time. Its
  // length does not depend on that.
  uint64_t uncertainty_ns;
  // Which of `OFFLOAD_CONSTRUCT_*` a range is, or 0 for a range of the program's own.
  uint32_t construct;
  // Zero.
  uint32_t reserved2;
  // With `OFFLOAD_RECORD_READABLE`: where the bytes can be read, if not at the copy's host end.
  // That is for a copy that goes through a staging buffer. A profiler sees null.
  const void *contents;
} offload_record_t;

// A profiler. Each callback may be null, but not both of the first two.
//
// Callbacks run on the threads that call this library, several at once, and may call it in turn.
// A profiler is not told of operations that its own callbacks start. A record and all that it
// points to are valid until the callback returns.
typedef struct offload_profiler_config_t {
  // `sizeof` this struct.
  size_t struct_size;
  // Given to the callbacks. It must stay valid until the profiler is detached.
  void *user;
  // The set of `OFFLOAD_KIND_*` that it wants; 0 for all, those of later releases included.
  uint32_t kinds;
  // A set of `OFFLOAD_PROFILER_*`.
  uint32_t flags;
  // An operation is about to be run or queued. What it puts in `data` comes back in `on_record`.
  void (*on_begin)(void *user, const offload_record_t *record, void **data);
  // An operation is over, or an event has happened. Queued work is reported by the time that
  // a synchronise, a query or a flush sees it end. One that does not wait leaves alone a record
  // that another thread is delivering.
  void (*on_record)(void *user, const offload_record_t *record, void *data);
  // It should write out what it holds.
  void (*on_flush)(void *user);
  // Its last callback: no other is running, and none will follow.
  void (*on_detach)(void *user);
} offload_profiler_config_t;

// An attached profiler.
typedef struct offload_profiler_s *offload_profiler_t;

// Fills in a default profiler's zeroed `config` and returns 0, or returns another value to have
// none. It runs once, on the thread that first needs a profiler, and may call this library. Other
// threads wait up to 2 s for it. The profiler is detached when the process exits.
typedef int (*offload_profiler_factory_t)(struct offload_profiler_config_t *config);

// Attaches a profiler. Before this returns, it is told of the devices, clocks, modules and
// stream names that are already there. `profiler` may be null if it will never be detached; the library that
// holds its callbacks then stays loaded.
//
// Errors: EXHAUSTED if 32 are attached, or if 65536 new records pile up while it is being told.
offload_status_t profiler_attach(const offload_profiler_config_t *config,
                                 offload_profiler_t *profiler);

// Delivers the records of work that is over, waits for the profiler's callbacks on other threads,
// and calls `on_flush` and `on_detach`. No callback starts after it returns.
//
// From a callback it cannot wait for that one, nor for one that is itself in this function. It
// then skips `on_flush`, and `on_detach` runs when the last of those has returned.
offload_status_t profiler_detach(offload_profiler_t profiler);

// Waits for queued work that profilers are owed a record of, delivers the records, and calls each
// `on_flush`. `flags` is 0 or `OFFLOAD_FLUSH_NO_WAIT`.
offload_status_t profiler_flush(uint32_t flags);

// Registers the factory of the default profiler, in place of `offload_default_profiler`. Unlike
// that hook, it works however the program is linked. The libraries that hold the factory and its
// profiler's callbacks stay loaded.
//
// Errors: DUPLICATE if one is registered, or if the default has been resolved: the first use of
// a device or of another `profiler_` function does that.
offload_status_t profiler_set_default(offload_profiler_factory_t factory);

// Whether any profiler wants one of a set of `OFFLOAD_KIND_*`. With none it is a load and a test.
bool profiler_wanted(uint32_t kinds);

// The time of records: nanoseconds of CLOCK_MONOTONIC.
uint64_t profiler_now(void);

// A range begins, or an operation of a plugin's own driver code. `record` is fresh, with what is
// known so far. This sets its thread, correlation id, range and start, and calls each `on_begin`.
// If no profiler wants it, it is not checked or changed, and no clock is read.
offload_status_t profiler_begin(struct offload_record_t *record);

// The operation given to `profiler_begin` ends now, on any thread; a range that nests ends on its
// own. The caller sets its status and results in the same `record` first.
offload_status_t profiler_end(const offload_record_t *record);

// Reports an operation that is over, with the times in `record`; if both are 0, it is an event of
// this instant. It takes the place of `profiler_end`, with or without a `profiler_begin`. Loads,
// unloads and clocks should be reported even if nobody wants them, for profilers that come later.
//
// Errors: NOT_FOUND for ticks of a device that has reported no clock.
offload_status_t profiler_report(const offload_record_t *record);

// Says where the calls that this thread makes from now on come from, until it is called again;
// null for nowhere. Their records have this `location`, which must stay valid meanwhile. A record
// that is given to the functions above has its own. `previous` may be null.
offload_status_t profiler_set_location(const offload_location_t *location,
                                       const offload_location_t **previous);

// Tells profilers, later ones too, of a plugin's own device, and gives its number for records.
offload_status_t profiler_device_add(const char *name, int32_t *device);

// Tells profilers that a device from `profiler_device_add` is gone, with its modules.
//
// Errors: NOT_FOUND.
offload_status_t profiler_device_remove(int32_t device);

// The default profiler's factory, as in `offload_profiler_factory_t`. The library does not define
// it: a program may, and so does each library that is named in OFFLOAD_PROFILER. The loader must
// see the definition, so a library whose version script hides it uses the macro below.
__attribute__((visibility("default"))) int
offload_default_profiler(offload_profiler_config_t *config);

// At file scope: gives `factory`, which may be static, to `profiler_set_default` as its library or
// program is loaded. That works whatever is exported, under `dlopen` too.
#define OFFLOAD_DEFAULT_PROFILER(factory)                                                          \
  __attribute__((constructor)) static void offload_set_default_profiler_(void) {                   \
    (void)profiler_set_default(factory);                                                           \
  }                                                                                                \
  struct offload_profiler_config_t

/* === Binaries ================================================================================= */

// The image is of no kind that this release knows.
#define OFFLOAD_IMAGE_UNKNOWN 0
// ELF for a CPU or an AMD GPU.
#define OFFLOAD_IMAGE_ELF 1
// LLVM bitcode.
#define OFFLOAD_IMAGE_BITCODE 2
// ELF for an NVIDIA GPU.
#define OFFLOAD_IMAGE_CUBIN 3
// An NVIDIA fatbin inside another container, which can be parsed in turn.
#define OFFLOAD_IMAGE_FATBIN 4
// NVIDIA's assembly text.
#define OFFLOAD_IMAGE_PTX 5
// SPIR-V.
#define OFFLOAD_IMAGE_SPIRV 6

// The file does not say which language it was compiled from.
#define OFFLOAD_PRODUCER_UNKNOWN 0
// Compiled from OpenMP.
#define OFFLOAD_PRODUCER_OPENMP 1
// Compiled from CUDA.
#define OFFLOAD_PRODUCER_CUDA 2
// Compiled from HIP.
#define OFFLOAD_PRODUCER_HIP 3
// Compiled from SYCL.
#define OFFLOAD_PRODUCER_SYCL 4

// The symbol is a function that can be launched.
#define OFFLOAD_SYMBOL_KERNEL 1
// The symbol is a variable in device memory.
#define OFFLOAD_SYMBOL_GLOBAL 2

// The images of one file or buffer.
typedef struct offload_binary_s *offload_binary_t;

// One of an image's keys, with its value. This struct never grows.
typedef struct offload_string_pair_t {
  // The key.
  const char *key;
  // The value, with a NUL after it.
  const char *value;
  // The value's length, since it may hold NULs of its own.
  size_t value_size;
} offload_string_pair_t;

// What an image is. Its pointers are valid until `binary_destroy`, and never null.
typedef struct offload_image_info_t {
  // `sizeof` this struct; set by the caller.
  size_t struct_size;
  // One of `OFFLOAD_IMAGE_*`.
  uint32_t kind;
  // One of `OFFLOAD_PRODUCER_*`.
  uint32_t producer;
  // The target triple, or empty.
  const char *triple;
  // The processor and its features, or empty.
  const char *arch;
  // Its size once inflated. Until then it may count a few bytes of padding.
  size_t size;
  // All its keys and values, in file order.
  const offload_string_pair_t *strings;
  // How many there are.
  size_t string_count;
  // The flags of its entry in an LLVM offload binary.
  uint32_t flags;
  // 1 if `binary_image_data` has to inflate it, else 0.
  uint32_t is_compressed;
  // The number of its unit: the images that are the same code for different devices. Units
  // count from 0, and the images of each follow one another.
  size_t unit;
} offload_image_info_t;

// A kernel or global of an image.
typedef struct offload_symbol_t {
  // `sizeof` this struct, as the library has it.
  size_t struct_size;
  // Its name, mangled as in the image.
  const char *name;
  // A global's size in bytes; 0 for a kernel.
  uint64_t size;
  // One of `OFFLOAD_SYMBOL_*`.
  uint32_t kind;
  // Zero.
  uint32_t reserved;
} offload_symbol_t;

// Is shown a symbol, which is valid until it returns. It runs on the caller's thread, and may
// call this library.
typedef void (*offload_symbol_visitor_t)(void *user, const offload_symbol_t *symbol);

// One entry of a libomptarget offload entry table, whichever its layout.
typedef struct offload_entry_t {
  // `sizeof` this struct; set by the caller.
  size_t struct_size;
  // The bytes that it takes in its table: the next entry starts that far on.
  size_t stride;
  // The host address that stands for the kernel or global.
  void *address;
  // Its name, as the table has it.
  const char *name;
  // A global's size in bytes; 0 for a kernel.
  uint64_t size;
  // The producer's extra word.
  uint64_t data;
  // The producer's flags.
  uint32_t flags;
  // One of `OFFLOAD_PRODUCER_*`; unknown in the layout of LLVM 19 and earlier.
  uint32_t producer;
} offload_entry_t;

// Lists the device images in a file's bytes: LLVM offload binaries, clang bundles and NVIDIA
// fatbins, alone or in ELF files, bitcode and archives, or one bare image. The list points into
// the bytes, so they must stay until `binary_destroy`. They need no alignment.
//
// Errors: INVALID_BINARY, naming the field and its offset; UNSUPPORTED, naming the kind of file.
offload_status_t binary_parse(const void *bytes, size_t size, offload_binary_t *binary);

// Frees the list, and all that was inflated or handed out from it.
offload_status_t binary_destroy(offload_binary_t binary);

// Counts the images, which are numbered from 0 in file order.
offload_status_t binary_image_count(offload_binary_t binary, size_t *count);

// Describes an image, without inflating it.
//
// Errors: NOT_FOUND if there is no such index.
offload_status_t binary_image_info(offload_binary_t binary,
                                   size_t index,
                                   offload_image_info_t *info);

// Gives an image's bytes, valid until `binary_destroy`. They are within the parsed ones, unless
// those are bitcode or the image is compressed: then the first call inflates it.
//
// Errors: NOT_FOUND; INVALID_BINARY or OUT_OF_MEMORY if it cannot be inflated.
offload_status_t binary_image_data(offload_binary_t binary,
                                   size_t index,
                                   const void **data,
                                   size_t *size);

// Shows each of an image's kernels and globals to `visit`.
//
// Errors: NOT_FOUND, INVALID_BINARY; UNSUPPORTED unless it is ELF, a cubin or PTX.
offload_status_t binary_image_symbols(offload_binary_t binary,
                                      size_t index,
                                      offload_symbol_visitor_t visit,
                                      void *user);

// Gives the index of the best image for a device: exact before compatible, machine code before
// PTX. For a GPU `triple` may be null, and for a CPU `arch` may be.
//
// Errors: NOT_FOUND, with what the binary has and why each image was passed over.
offload_status_t binary_select(offload_binary_t binary,
                               const char *triple,
                               const char *arch,
                               size_t *index);

// As `binary_select`, among the images of one unit. A library has a unit for each source file,
// and a device needs an image of each. The last image has the highest `unit`.
//
// Errors: NOT_FOUND if there is no such unit, or with why each of its images was passed over.
offload_status_t binary_select_in_unit(offload_binary_t binary,
                                       size_t unit,
                                       const char *triple,
                                       const char *arch,
                                       size_t *index);

// Reads the first entry of a table that a running program gives to libomptarget. `size` is the
// number of bytes from `table` to the table's end.
//
// Errors: INVALID_BINARY if it is cut short; UNSUPPORTED for a later layout.
offload_status_t binary_entry_read(const void *table, size_t size, offload_entry_t *entry);

/* === The runtime and its devices ============================================================== */

// Property: bytes of device memory that the driver can still give out.
#define OFFLOAD_PROPERTY_FREE_MEMORY 1
// Property: its place on the PCI bus, as domain << 16 | bus << 8 | device << 3.
#define OFFLOAD_PROPERTY_PCI_ID 2
// Property: the highest clock rate of its compute units, in Hz.
#define OFFLOAD_PROPERTY_CLOCK_RATE 3
// Property: the rate of the constant timer that kernels can read, in Hz.
#define OFFLOAD_PROPERTY_TIMER_RATE 4
// Property: the most threads that a compute unit holds at once.
#define OFFLOAD_PROPERTY_THREADS_PER_UNIT 5
// Property, which can be set: bytes of stack for each thread of a kernel.
#define OFFLOAD_PROPERTY_STACK_LIMIT 6
// Property, which can be set: bytes for kernels' own `malloc`.
#define OFFLOAD_PROPERTY_HEAP_LIMIT 7
// Property, which can be set to 1: whether the device is the calling thread's current one in its
// driver. No other call leaves that changed, and each is quicker on the current device.
#define OFFLOAD_PROPERTY_IS_CURRENT 8

// A device. It, and all that is made on it, lasts until the runtime's last stop.
typedef struct offload_device_s *offload_device_t;

// What a device is. Its strings last as long as the device.
typedef struct offload_device_info_t {
  // `sizeof` this struct; set by the caller.
  size_t struct_size;
  // "host", "cuda", "hip", or the name of a registered backend.
  const char *backend;
  // The product name.
  const char *name;
  // The triple of the images that it runs, such as "nvptx64-nvidia-cuda".
  const char *triple;
  // Its processor and features, such as "sm_90" or "gfx90a:sramecc+:xnack-"; or empty.
  const char *arch;
  // Its number in profilers' records.
  int32_t number;
  // Its number within its backend, as the driver counts.
  uint32_t ordinal;
  // Bytes of device memory.
  uint64_t total_memory;
  // The most shared memory, static and dynamic together, that a block can have.
  size_t max_shared_memory;
  // The alignment that every block of memory has.
  size_t alignment;
  // Multiprocessors, compute units or cores.
  uint32_t compute_units;
  // Threads that run in step.
  uint32_t warp_size;
  // The most blocks along each side of a grid.
  uint32_t max_grid[3];
  // The most threads along each side of a block.
  uint32_t max_block[3];
  // The most threads in a block.
  uint32_t max_threads_per_block;
  // The most threads that a compute unit holds at once, or 0 if that is not known.
  uint32_t max_threads_per_unit;
  // What tells the GPU, or its MIG slice, from all others; zeros if the driver does not say.
  uint8_t uuid[16];
  // 1 if its kernels can use all of the host's memory, even what is not pinned; else 0.
  uint32_t reaches_pageable_memory;
  // Zero.
  uint32_t reserved;
} offload_device_info_t;

// Starts the runtime, which devices need; pools, profilers and binaries do not. Starts are
// counted. The first looks for devices, and each is opened at its first use. A backend with no
// driver or device is no error: `offload_backend_info` says why.
offload_status_t offload_runtime_start(void);

// As `offload_runtime_start`, but it loads no driver except for the backends in a list such as
// "cuda,host" or "-hip". A later start adds those that it wants, and their devices take their
// places in the list.
//
// Errors: NOT_FOUND for a name that no backend has.
offload_status_t offload_runtime_start_backends(const char *list);

// Sets how many host devices a first start makes from now on, unless OFFLOAD_HOST_DEVICES says.
// The count is from 1, the default, to 64.
offload_status_t offload_runtime_set_host_devices(size_t count);

// Undoes one start. The last waits for queued work and for other threads' calls, and destroys the
// devices with all their streams, events, modules and memory. No backend is called after that. A
// process may exit without it.
//
// From a callback, kernel, host function, or a host image's constructor or destructor, it cannot
// wait for the call that it is in. It makes the handles stale, and the rest follows when that call
// returns.
//
// Errors: NOT_STARTED.
offload_status_t offload_runtime_stop(void);

// Lists up to `capacity` devices, the best first: those of registered backends, then GPUs, then
// the host. `count` gets the number of all of them.
//
// Errors: NOT_STARTED.
offload_status_t offload_device_list(offload_device_t *devices, size_t capacity, size_t *count);

// Gives the best device that can run an image of `binary`, and the index of that image.
//
// Errors: NOT_STARTED; NOT_FOUND, with what the binary has and what each device needs.
offload_status_t offload_device_select(offload_binary_t binary,
                                       offload_device_t *device,
                                       size_t *index);

// Describes a device, without opening it.
offload_status_t offload_device_info(offload_device_t device, offload_device_info_t *info);

// Reads one of `OFFLOAD_PROPERTY_*`.
//
// Errors: those of a device; UNSUPPORTED for one that the device or this release lacks.
offload_status_t offload_device_property(offload_device_t device, uint32_t key, uint64_t *value);

// Sets a property. A limit is the device's, and so holds for the program's own kernels too.
//
// Errors: as `offload_device_property`; INVALID_ARGUMENT for one that cannot be set.
offload_status_t offload_device_set_property(offload_device_t device, uint32_t key, uint64_t value);

// Gives the device's pools, whose resources are `offload_stream_t` and `offload_event_t`. They
// have no bound, and belong to the device. Either pointer may be null.
//
// Errors: those of a device.
offload_status_t offload_device_pools(offload_device_t device,
                                      offload_pool_t *streams,
                                      offload_pool_t *events);

// Gives the driver's own handle: a `CUcontext`, HIP's device number, or else null. It lasts as
// long as the device, and the caller must not destroy it.
//
// Errors: those of a device.
offload_status_t offload_device_native(offload_device_t device, void **native);

// Synchronises each of the device's streams, whoever holds it.
//
// Errors: as `offload_stream_synchronize`.
offload_status_t offload_device_synchronize(offload_device_t device);

/* === Streams and events ======================================================================= */

// Flag: the stream is synchronised before the call returns.
#define OFFLOAD_FLAG_BLOCKING (1 << 0)
// Flag: a runtime does this for itself, so profilers hear of it only if they ask.
#define OFFLOAD_FLAG_IMPLICIT (1 << 1)

// A queue of work that runs in order: a resource of a device's stream pool.
//
// It may be released with work pending. That work runs on, and its errors reach nobody.
//
// A driver may put several streams on one hardware queue (HIP has four), and may run host functions
// one at a time. So work must never wait for work that is queued later, on whatever stream.
typedef struct offload_stream_s *offload_stream_t;

// A point in a stream's work: a resource of a device's event pool. Until its holder records it,
// it counts as reached.
typedef struct offload_event_s *offload_event_t;

// Host code that runs in stream order, on any thread, and returns 0 on success. It must not use
// a device or its driver.
typedef int (*offload_host_function_t)(void *user);

// Queues the caller's own work on the driver's stream `native`, and returns 0 on success.
typedef int (*offload_queue_function_t)(void *user, void *native);

// Waits for the work queued so far.
//
// Errors: those of a device; and, once, the first error of the work that this holder queued.
offload_status_t offload_stream_synchronize(offload_stream_t stream);

// Says whether the work queued so far is over, without waiting.
//
// Errors: if it is over, as `offload_stream_synchronize`.
offload_status_t offload_stream_query(offload_stream_t stream, bool *is_done);

// Holds the stream's later work back until the event's latest record is reached. The event may be
// another device's; if it is another backend's, the calling thread does the waiting.
//
// Errors: those of a device.
offload_status_t offload_stream_wait(offload_stream_t stream, offload_event_t event);

// Queues a call of `function(user)`. Its failure comes out of the next synchronise as CALLBACK,
// and later work still runs. If the device is lost, it may never be called.
//
// Errors: those of a device.
offload_status_t offload_stream_call(offload_stream_t stream,
                                     offload_host_function_t function,
                                     void *user);

// Has `queue` put work of the caller's own, such as a cuBLAS call, on the stream. Profilers hear of
// it as `record`, a kernel, transfer or fill, with this device and stream and the device's times.
// A peer copy whose `peer_device` is this device keeps its `device`, the destination.
// `queue` runs at most once, on this thread, and the driver's current device is as the caller had it.
//
// Errors: those of a device; CALLBACK if `queue` fails.
offload_status_t offload_stream_submit(offload_stream_t stream,
                                       const offload_record_t *record,
                                       offload_queue_function_t queue,
                                       void *user);

// Gives the driver's own handle, such as a `CUstream` or a `hipStream_t`. It lasts as long as the
// stream, and the caller must not destroy it. Work that is queued on it counts as the stream's
// own, for waits and for freed blocks, while somebody holds the stream. For an adopted stream it is
// the program's handle.
offload_status_t offload_stream_native(offload_stream_t stream, void **native);

// Takes a stream from the device's pool, and sends its work to the program's own `native` one: a
// `CUstream` or a `hipStream_t`, null for the default one, or what a backend's `stream_create` gives.
// It must not be capturing a graph, and must last until `pool_release` succeeds or the last stop is
// over. The release waits for no work, unless another thread is waiting for the same, and must not
// come from a host function. With 256 streams busy, `native` may have to wait for one of them.
//
// Errors: those of a device; INVALID_ARGUMENT if the driver knows it as another device's.
offload_status_t offload_stream_adopt(offload_device_t device,
                                      void *native,
                                      offload_stream_t *stream);

// Names a stream for profilers. It keeps the name after its release; for an adopted stream, the
// program's does.
offload_status_t offload_stream_set_name(offload_stream_t stream, const char *name);

// Marks the present end of a stream of the same device. Earlier waits are not affected.
//
// Errors: those of a device.
offload_status_t offload_event_record(offload_event_t event, offload_stream_t stream);

// As `offload_event_record`, and it also takes the time, which costs a GPU a little more.
//
// Errors: those of a device.
offload_status_t offload_event_record_timed(offload_event_t event, offload_stream_t stream);

// Waits for two events of one device, and gives the nanoseconds from the first to the second, which
// may be negative. Each was last recorded by `offload_event_record_timed`, or is adopted.
//
// Errors: those of a device.
offload_status_t offload_event_elapsed(offload_event_t start, offload_event_t end, int64_t *ns);

// Waits until the event's latest record is reached.
//
// Errors: those of a device. Errors of queued work stay with their stream.
offload_status_t offload_event_synchronize(offload_event_t event);

// Says whether the event's latest record has been reached, without waiting.
//
// Errors: those of a device.
offload_status_t offload_event_query(offload_event_t event, bool *is_done);

// Gives the driver's own handle, such as a `CUevent` or a `hipEvent_t`. It lasts until the event
// is next recorded or released, and the caller must not destroy it.
offload_status_t offload_event_native(offload_event_t event, void **native);

// Takes an event from the device's pool, which stands for the program's own `native` one: a
// `CUevent`, a `hipEvent_t` or what a backend's `event_create` gives, until `pool_release`. `native`
// must last until then. Except on CUDA, recording it first waits for its last record.
//
// Errors: those of a device.
offload_status_t offload_event_adopt(offload_device_t device,
                                     void *native,
                                     offload_event_t *event);

/* === Memory =================================================================================== */

// Memory on the device.
#define OFFLOAD_MEMORY_DEVICE 0
// Memory on the host, locked so that copies are asynchronous.
#define OFFLOAD_MEMORY_PINNED 1
// Memory at one address for both, which the driver moves on demand. It is never cached.
#define OFFLOAD_MEMORY_MANAGED 2

// From host memory to the device.
#define OFFLOAD_COPY_TO_DEVICE 1
// From the device to host memory.
#define OFFLOAD_COPY_TO_HOST 2
// From the device to itself.
#define OFFLOAD_COPY_ON_DEVICE 3
// In records only: from another device.
#define OFFLOAD_COPY_PEER 4

// How to allocate.
typedef struct offload_alloc_options_t {
  // `sizeof` this struct.
  size_t struct_size;
  // One of `OFFLOAD_MEMORY_*`.
  uint32_t kind;
  // 0 or `OFFLOAD_FLAG_IMPLICIT`.
  uint32_t flags;
  // A power of two, or 0 for the device's own.
  size_t alignment;
  // If set, the block may be one that was freed on this stream and is still in use there. So
  // only work queued on this stream may touch it, until the stream has been synchronised.
  offload_stream_t stream;
  // The host data that the block stands for, to tell profilers.
  const void *host_pointer;
} offload_alloc_options_t;

// A copy of rows that lie apart: `depth` slices, each of `height` rows, each of `width` bytes.
typedef struct offload_strided_copy_t {
  // `sizeof` this struct.
  size_t struct_size;
  // Where the first row goes.
  void *to;
  // Where it comes from.
  const void *from;
  // Bytes in a row.
  size_t width;
  // Rows in a slice; 0 means 1.
  size_t height;
  // Slices; 0 means 1.
  size_t depth;
  // At `to`, bytes from the start of a row to that of the next; 0 for no gap.
  size_t to_row_pitch;
  // The same for slices.
  size_t to_slice_pitch;
  // At `from`, bytes from the start of a row to that of the next; 0 for no gap.
  size_t from_row_pitch;
  // The same for slices.
  size_t from_slice_pitch;
  // One of `OFFLOAD_COPY_*`.
  uint32_t direction;
  // A set of `OFFLOAD_FLAG_*`.
  uint32_t flags;
} offload_strided_copy_t;

// The block that holds some address.
typedef struct offload_memory_info_t {
  // `sizeof` this struct; set by the caller.
  size_t struct_size;
  // The device that it was allocated or pinned for.
  offload_device_t device;
  // Its start.
  void *block;
  // Its size.
  size_t size;
  // One of `OFFLOAD_MEMORY_*`.
  uint32_t kind;
  // Zero.
  uint32_t reserved;
  // Its start as kernels know it. That is `block`, except for some GPUs' view of memory from
  // `offload_memory_pin`. A backend may leave it null for `block`.
  void *device_address;
} offload_memory_info_t;

// A device's memory counters, over all kinds of memory.
typedef struct offload_memory_stats_t {
  // `sizeof` this struct; set by the caller.
  size_t struct_size;
  // Blocks that are allocated and not freed.
  size_t blocks_in_use;
  // The bytes that were asked for in them.
  size_t bytes_in_use;
  // Bytes in freed blocks that are kept.
  size_t bytes_cached;
  // The most bytes that are ever kept.
  size_t budget;
  // Allocations that the cache served.
  uint64_t hits;
  // Allocations that the driver served.
  uint64_t misses;
} offload_memory_stats_t;

// For `offload_memory_free`: any stream, those that the program made with the driver included.
#define OFFLOAD_ANY_STREAM (offload_stream_t)1

// Allocates a block, from the cache if it can. The caller frees it with `offload_memory_free`.
// With null `options` it is device memory. A size of 0 gives null.
//
// Errors: those of a device; OUT_OF_MEMORY only after the cache has been emptied.
offload_status_t offload_memory_alloc(offload_device_t device,
                                      size_t size,
                                      const offload_alloc_options_t *options,
                                      void **block);

// Frees a block. Work already queued on `stream` may still touch it; with a null `stream`, so may
// work on any of the device's streams. It waits for that work only if the block cannot be cached.
// With `OFFLOAD_ANY_STREAM` it first waits for all work on the device, the program's own included.
// A null `block` is ignored.
//
// Errors: those of a device; NOT_HELD for a second free or a foreign address.
offload_status_t offload_memory_free(offload_device_t device, void *block, offload_stream_t stream);

// Queues a copy in one of the directions `OFFLOAD_COPY_*`, with a set of `OFFLOAD_FLAG_*`. Both
// ends must stay valid and untouched until it is over, and must not overlap. With host memory that
// is not pinned, a GPU's driver may wait here for the stream's earlier work.
//
// Errors: those of a device.
offload_status_t offload_memory_copy(offload_stream_t stream,
                                     void *to,
                                     const void *from,
                                     size_t size,
                                     uint32_t direction,
                                     uint32_t flags);

// Copies as `offload_memory_copy` does and waits for it, with no stream: it does not wait for
// queued work, unless the driver makes it (see `offload_stream_t`). On the host it runs on this thread.
//
// Errors: those of a device.
offload_status_t offload_memory_copy_now(offload_device_t device,
                                         void *to,
                                         const void *from,
                                         size_t size,
                                         uint32_t direction,
                                         uint32_t flags);

// Queues a copy of rows that lie apart, as `offload_memory_copy` does for one.
//
// Errors: those of a device.
offload_status_t offload_memory_copy_strided(offload_stream_t stream,
                                             const offload_strided_copy_t *copy);

// Queues a copy to the stream's device from the memory of `from_device`. It is not ordered with
// that device's streams. Between backends it goes through the host, and is over on return.
//
// Errors: those of either device.
offload_status_t offload_memory_copy_peer(offload_stream_t stream,
                                          void *to,
                                          offload_device_t from_device,
                                          const void *from,
                                          size_t size);

// Queues filling `size` bytes of device memory with a pattern of 1, 2, 4 or 8 bytes, which is
// copied. `to` and `size` are multiples of `pattern_size`.
//
// Errors: those of a device.
offload_status_t offload_memory_fill(offload_stream_t stream,
                                     void *to,
                                     size_t size,
                                     const void *pattern,
                                     size_t pattern_size);

// Pins the program's own host memory, so that copies with it are asynchronous. It must stay mapped
// until `offload_memory_unpin` or the last stop. A GPU's driver pins it for all its devices.
//
// Errors: those of a device; DUPLICATE if any of it is pinned.
offload_status_t offload_memory_pin(offload_device_t device, void *start, size_t size);

// Waits for the device's queued work, and undoes `offload_memory_pin`.
//
// Errors: those of a device; NOT_HELD.
offload_status_t offload_memory_unpin(offload_device_t device, void *start);

// Finds the device and the block that hold `address`, which may be anywhere in it: a block that is
// in use, memory that is pinned, or a block that the program has from the driver.
//
// Errors: NOT_STARTED; NOT_FOUND, as for ordinary host memory and for a block that was freed.
offload_status_t offload_memory_find(const void *address, offload_memory_info_t *info);

// Gives cached blocks back to the driver until at most `keep` bytes are left. It waits for queued
// work that touches them.
offload_status_t offload_memory_trim(offload_device_t device, size_t keep);

// Reads a device's memory counters.
offload_status_t offload_memory_stats(offload_device_t device,
                                      offload_memory_stats_t *stats);

/* === Modules and kernels ====================================================================== */

// An image that is loaded on a device.
typedef struct offload_module_s *offload_module_t;

// A kernel. It lasts as long as its module.
typedef struct offload_kernel_s *offload_kernel_t;

// A kernel's own limits.
typedef struct offload_kernel_info_t {
  // `sizeof` this struct; set by the caller.
  size_t struct_size;
  // Bytes of shared memory that it declares.
  size_t static_shared_memory;
  // The most threads in one of its blocks.
  uint32_t max_threads_per_block;
  // Zero.
  uint32_t reserved;
  // The block size that keeps most of the device busy, or 0 if the driver does not say.
  uint32_t best_threads_per_block;
  // Zero.
  uint32_t reserved_too;
} offload_kernel_info_t;

// One run of a kernel. On the host it is one call, whatever the grid, and each argument is a
// pointer-sized integer that holds the value's bits.
typedef struct offload_launch_t {
  // `sizeof` this struct.
  size_t struct_size;
  // Blocks along each side; 0 means 1.
  uint32_t grid[3];
  // Threads along each side of a block; 0 means 1.
  uint32_t block[3];
  // Bytes of dynamic shared memory for each block.
  size_t shared_memory;
  // A pointer to each argument's value. The launch copies the values.
  void *const *arguments;
  // The size of each value. It may be null if all are the size of a pointer, or on a GPU.
  const size_t *argument_sizes;
  // How many arguments there are.
  uint32_t argument_count;
  // A set of `OFFLOAD_FLAG_*`. A blocking kernel on an idle host stream runs on the caller's
  // thread.
  uint32_t flags;
} offload_launch_t;

// Loads a bare image, or the best one of each unit in anything that `binary_parse` reads. If the
// driver refuses an image, the next best is tried. A unit that cannot be loaded is left out, and
// is named when a kernel or global is not found. The bytes are not kept. The module lasts until
// `offload_module_unload`. The host and HIP run an image's constructors here, and its destructors
// there.
//
// Errors: those of a device; NOT_FOUND if no image runs there, with the reason; INVALID_BINARY,
// with the compiler's log for PTX.
offload_status_t offload_module_load(offload_device_t device,
                                     const void *bytes,
                                     size_t size,
                                     offload_module_t *module);

// In a forked child, gives a module on `device` for one that the parent had loaded. Its kernels and
// variables are the parent's, as the fork has left them, and no constructor runs. Its image stays
// loaded for good. A module that is already the device's own is given back as it is.
//
// Errors: UNSUPPORTED unless both devices are the host backend's.
offload_status_t offload_module_inherit(offload_device_t device,
                                        offload_module_t parents,
                                        offload_module_t *module);

// Waits for the device's queued work, and unloads the module with its kernels and globals.
offload_status_t offload_module_unload(offload_module_t module);

// Finds a kernel by its name in the image. The same name gives the same handle.
//
// Errors: those of a device; NOT_FOUND.
offload_status_t offload_module_kernel(offload_module_t module,
                                       const char *name,
                                       offload_kernel_t *kernel);

// Finds a variable's device address and size by its name in the image. `size` may be null.
//
// Errors: those of a device; NOT_FOUND.
offload_status_t offload_module_global(offload_module_t module,
                                       const char *name,
                                       void **address,
                                       size_t *size);

// Gives a kernel's own limits.
offload_status_t offload_kernel_info(offload_kernel_t kernel, offload_kernel_info_t *info);

// Queues a kernel on a stream of its device.
//
// Errors: those of a device; INVALID_ARGUMENT beyond the device's or the kernel's limits, or for
// arguments that the driver knows to be wrong; UNSUPPORTED on the host for an argument above 8
// bytes, or for more than 65536 (1024 off x86-64).
offload_status_t offload_kernel_launch(offload_stream_t stream,
                                       offload_kernel_t kernel,
                                       const offload_launch_t *launch);

// Runs a kernel and waits for it, with no stream: it does not wait for queued work, unless the
// driver makes it (see `offload_stream_t`). On the host it is a call on this thread. Elsewhere it
// runs on an idle stream of the library's own.
//
// Errors: those of `offload_kernel_launch` and of `offload_stream_synchronize`.
offload_status_t offload_kernel_run(offload_kernel_t kernel, const offload_launch_t *launch);

/* === Backends ================================================================================= */

// A backend, and why it has no device if it has none. Its strings last until the last stop.
typedef struct offload_backend_info_t {
  // `sizeof` this struct; set by the caller.
  size_t struct_size;
  // Its name.
  const char *name;
  // How many devices it has.
  size_t device_count;
  // Why it has none; else empty.
  const char *reason;
} offload_backend_info_t;

// A third party's driver. The library checks arguments, and adds pools, cache and profiling.
//
// Functions run on any thread, several at once, and must not use this library's devices. One
// that fails has made and destroyed nothing. `OFFLOAD_ERROR_OUT_OF_MEMORY` makes the library
// empty its cache, and `OFFLOAD_ERROR_DEVICE_LOST` ends the device's use. All but the optional
// ones must be set; one that the driver cannot serve returns `OFFLOAD_ERROR_UNSUPPORTED`.
typedef struct offload_backend_t {
  // `sizeof` this struct.
  size_t struct_size;
  // Its name: letters, digits and underscores.
  const char *name;
  // Given to the next three functions. It must stay valid until the last stop.
  void *user;
  // How many devices there are.
  size_t device_count;
  // Optional. Says why this thread's last call failed.
  const char *(*last_error)(void *user);
  // Describes a device: at least its name and triple. A limit left at 0 is no limit, and the
  // alignment defaults to 16.
  offload_status_t (*device_info)(void *user, uint32_t ordinal, offload_device_info_t *info);
  // Readies a device at its first use. The other functions get what it puts in `device`.
  // Other users wait for it, constructors too, so it should not call `dlopen` or `dlsym`.
  offload_status_t (*device_open)(void *user, uint32_t ordinal, void **device);
  // Undoes `device_open`, after all that was made on the device is gone.
  offload_status_t (*device_close)(void *device);
  // Makes a stream.
  offload_status_t (*stream_create)(void *device, void **stream);
  // Destroys a stream that is idle.
  offload_status_t (*stream_destroy)(void *device, void *stream);
  // Waits for a stream. It returns an error of the stream's work, once.
  offload_status_t (*stream_synchronize)(void *device, void *stream);
  // Says whether a stream's work is over.
  offload_status_t (*stream_query)(void *device, void *stream, bool *is_done);
  // Holds a stream back until an event, of any of this backend's devices, is reached.
  offload_status_t (*stream_wait)(void *device, void *stream, void *event);
  // Queues one call of `function(argument)`.
  offload_status_t (*stream_call)(void *device,
                                  void *stream,
                                  void (*function)(void *argument),
                                  void *argument);
  // Makes an event, which counts as reached. Only timed ones, and those that the program adopts,
  // are given to `event_elapsed`.
  offload_status_t (*event_create)(void *device, bool is_timed, void **event);
  // Destroys an event, which may be pending.
  offload_status_t (*event_destroy)(void *device, void *event);
  // Marks the present end of a stream. The event is not pending.
  offload_status_t (*event_record)(void *device, void *event, void *stream);
  // Waits until an event is reached.
  offload_status_t (*event_synchronize)(void *device, void *event);
  // Says whether an event has been reached.
  offload_status_t (*event_query)(void *device, void *event, bool *is_done);
  // Optional. Gives the nanoseconds from one reached event to another, on the device's clock.
  offload_status_t (*event_elapsed)(void *device, void *start, void *end, double *ns);
  // Allocates `size` bytes, never 0, of one of `OFFLOAD_MEMORY_*`.
  offload_status_t (*memory_alloc)(void *device, uint32_t kind, size_t size, void **block);
  // Frees a block that no queued work touches.
  offload_status_t (*memory_free)(void *device, uint32_t kind, void *block);
  // Queues a copy of at least one byte, in one of the directions `OFFLOAD_COPY_*`.
  offload_status_t (*memory_copy)(void *device,
                                  void *stream,
                                  void *to,
                                  const void *from,
                                  size_t size,
                                  uint32_t direction);
  // Optional. Queues a copy from another of this backend's devices.
  offload_status_t (*memory_copy_peer)(void *device,
                                       void *stream,
                                       void *to,
                                       void *from_device,
                                       const void *from,
                                       size_t size);
  // Queues `count` repeats of the low `pattern_size` bytes of `pattern`: 1, 2 or 4.
  offload_status_t (*memory_fill)(void *device,
                                  void *stream,
                                  void *to,
                                  uint32_t pattern,
                                  size_t pattern_size,
                                  size_t count);
  // Loads a bare image that suits the device's triple. Its bytes are not aligned, and not kept.
  offload_status_t (*module_load)(void *device, const void *image, size_t size, void **module);
  // Unloads a module whose kernels are over.
  offload_status_t (*module_unload)(void *device, void *module);
  // Finds a kernel, or returns `OFFLOAD_ERROR_NOT_FOUND`.
  offload_status_t (*module_kernel)(void *device, void *module, const char *name, void **kernel);
  // Finds a global, or returns `OFFLOAD_ERROR_NOT_FOUND`.
  offload_status_t (*module_global)(void *device,
                                    void *module,
                                    const char *name,
                                    void **address,
                                    size_t *size);
  // Queues a kernel, and copies its arguments. No side of the grid or block is 0.
  offload_status_t (*kernel_launch)(void *device,
                                    void *stream,
                                    void *kernel,
                                    const offload_launch_t *launch);
  // Optional. Why there is no device, if there is none.
  const char *reason;
  // Optional, in place of `module_load`: it is also told which of `OFFLOAD_IMAGE_*` the image is.
  offload_status_t (*module_load_kind)(void *device,
                                       const void *image,
                                       size_t size,
                                       uint32_t kind,
                                       void **module);
  // Optional. Gives a kernel's own limits. What it leaves at 0 is the device's, or not known.
  offload_status_t (*kernel_info)(void *device, void *kernel, offload_kernel_info_t *info);
  // Optional, beside `event_elapsed`. Gives the nanoseconds on the device's clock at which the
  // stream's last operation before a reached, timed event started and ended. If there was none,
  // both are the time at which the event was reached.
  offload_status_t (*event_timestamps)(void *device,
                                       void *event,
                                       uint64_t *start_ns,
                                       uint64_t *end_ns);
  // Optional. Reads one of `OFFLOAD_PROPERTY_*`.
  offload_status_t (*device_property)(void *device, uint32_t key, uint64_t *value);
  // Optional. Sets one.
  offload_status_t (*device_set_property)(void *device, uint32_t key, uint64_t value);
  // Optional. Pins host memory, of which this library has pinned no part.
  offload_status_t (*memory_pin)(void *device, void *start, size_t size);
  // Optional. Undoes `memory_pin`. No queued work touches the memory.
  offload_status_t (*memory_unpin)(void *device, void *start);
  // Optional. Gives the start, size and kind of the device's block that holds `address`, or
  // returns `OFFLOAD_ERROR_NOT_FOUND`. It is for blocks that did not come through this library.
  offload_status_t (*memory_find)(void *device, const void *address, offload_memory_info_t *info);
  // Optional. Queues a strided copy, of which no side or pitch is 0. Without it each row is a copy.
  offload_status_t (*memory_copy_strided)(void *device,
                                          void *stream,
                                          const offload_strided_copy_t *copy);
} offload_backend_t;

// Describes the backend at `index`, counting from 0.
//
// Errors: NOT_STARTED; NOT_FOUND after the last.
offload_status_t offload_backend_info(size_t index, offload_backend_info_t *info);

// Adds a backend's devices, until the runtime's last stop. The table is copied, and the libraries
// that hold its functions stay loaded.
//
// Errors: NOT_STARTED; DUPLICATE if its name is taken; any that its `device_info` returns.
offload_status_t offload_backend_register(const offload_backend_t *backend);

// Registers the backend that the shared library at `path` gives through `offload_backend_table`.
// The setting OFFLOAD_BACKEND_LIBRARIES does the same for a program that does not call this.
//
// Errors: those of `offload_backend_register`; NOT_FOUND, with the loader's message.
offload_status_t offload_backend_load(const char *path);

// What a backend's shared library defines, for `offload_backend_load` and `offload check --backend`.
__attribute__((visibility("default"))) const offload_backend_t *offload_backend_table(void);

#ifdef __cplusplus
}
#endif

#endif

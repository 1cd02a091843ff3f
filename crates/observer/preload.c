/* liboffload_preload.so, which `offload trace` puts into every process. It starts our tool ahead of
 * any other, and notes the names that OMPT leaves out.
 *
 * It needs only the C library, so that a process without OpenMP gains no other symbols. Each
 * wrapper ends in a tail call, since libomptarget gives tools its return address as the
 * construct's. */

#include "preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the compiler chose these names

#define EXPORT __attribute__((visibility("default")))

typedef struct {
  int32_t flags[4];
  const char *place;
} ident_t;

/* Version 1 ends before `flags`. */
typedef struct {
  uint32_t version, count;
  const void *bases;
  const char *const *starts;
  const int64_t *sizes, *types;
  const char *const *names;
  const void *mappers;
  uint64_t trip_count, flags;
} kernel_arguments_t;

enum { LATEST_ARGUMENTS = 5, NOWAIT_FLAG = 1 };

static _Thread_local __attribute__((tls_model("initial-exec"))) construct_t last;

static construct_t last_construct(void) { return last; }

static void *prepare_tool(void) {
  void *tool = dlopen("liboffload_ompt.so", RTLD_LAZY);
  void *prepare = tool ? dlsym(tool, "offload_ompt_prepare") : NULL;
  if (prepare)
    ((offload_ompt_prepare_t *)prepare)(last_construct);
  return prepare ? tool : NULL;
}

/* This is ahead of the constructors of a tool that a launcher has preloaded. */
__attribute__((constructor)) static void prepare_if_openmp(void) {
  if (dlsym(RTLD_DEFAULT, "ompt_libomp_connect"))
    prepare_tool();
}

/* For a libomp that starts before either this library's constructor or any device code. */
static void *start_tool(unsigned omp_version, const char *runtime_version) {
  start_tool_t *next = (start_tool_t *)dlsym(RTLD_NEXT, "ompt_start_tool");
  void *tool = prepare_tool();
  void *start = tool ? dlsym(tool, "offload_ompt_start") : NULL;
  if (start)
    return ((offload_ompt_start_t *)start)(next, omp_version, runtime_version);
  return next ? next(omp_version, runtime_version) : NULL;
}

EXPORT __attribute__((alias("start_tool"))) start_tool_t ompt_start_tool;

/* The runtime's own function. A library that was opened with RTLD_LOCAL has it in its own scope. */
static __attribute__((noinline)) void *find_runtimes(const char *name, const void *call_site) {
  Dl_info about;
  void *function = dlsym(RTLD_NEXT, name);
  if (!function && dladdr(call_site, &about)) {
    void *caller = dlopen(about.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    function = caller ? dlsym(caller, name) : NULL;
    if (caller)
      dlclose(caller);
  }
  if (!function || !dladdr(function, &about)) {
    /* Without us, the loader would have ended the program so. */
    dprintf(STDERR_FILENO, "%s: undefined symbol: %s\n", program_invocation_name, name);
    _exit(127);
  }
  /* We keep the address, so the runtime must stay where it is. */
  dlopen(about.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  return function;
}

#define RUNTIMES(name)                                                                             \
  ({                                                                                               \
    static _Atomic(void *) known;                                                                  \
    (__typeof__(&(name)))(known ?: (known = find_runtimes(#name, last.call_site)));                \
  })

/* libomptarget starts libomp in this call. */
EXPORT void __tgt_register_lib(void *descriptor) {
  prepare_tool();
  last = (construct_t){.call_site = __builtin_return_address(0)};
  RUNTIMES(__tgt_register_lib)(descriptor);
}

EXPORT int __tgt_target_kernel(const ident_t *ident, int64_t device, int32_t teams, int32_t threads,
                               const void *kernel, const kernel_arguments_t *arguments) {
  last = (construct_t){.call_site = __builtin_return_address(0),
                       .place = ident ? ident->place : NULL,
                       .kernel = kernel};
  if (arguments && arguments->version <= LATEST_ARGUMENTS) {
    last.count = arguments->count;
    last.starts = arguments->starts;
    last.sizes = arguments->sizes;
    last.names = arguments->names;
    last.is_nowait = arguments->version > 1 && (arguments->flags & NOWAIT_FLAG);
  }
  return RUNTIMES(__tgt_target_kernel)(ident, device, teams, threads, kernel, arguments);
}

#define ITEMS                                                                                      \
  const ident_t *ident, int64_t device, uint32_t count, void *bases, const char *const *starts,    \
      const int64_t *sizes, void *types, const char *const *names, void *mappers
#define PASS_ON(name, is_nowait, ...)                                                              \
  last = (construct_t){__builtin_return_address(0),                                                \
                       ident ? ident->place : NULL,                                                \
                       NULL,                                                                       \
                       count,                                                                      \
                       starts,                                                                     \
                       sizes,                                                                      \
                       names,                                                                      \
                       is_nowait};                                                                 \
  RUNTIMES(name)(ident, device, count, bases, starts, sizes, types, names, mappers, ##__VA_ARGS__)
#define DATA_CONSTRUCT(blocking, nowait)                                                           \
  EXPORT void blocking(ITEMS) { PASS_ON(blocking, 0); }                                            \
  EXPORT void nowait(ITEMS, int32_t waits, void *list, int32_t other_waits, void *other_list) {    \
    PASS_ON(nowait, 1, waits, list, other_waits, other_list);                                      \
  }

DATA_CONSTRUCT(__tgt_target_data_begin_mapper, __tgt_target_data_begin_nowait_mapper)
DATA_CONSTRUCT(__tgt_target_data_end_mapper, __tgt_target_data_end_nowait_mapper)
DATA_CONSTRUCT(__tgt_target_data_update_mapper, __tgt_target_data_update_nowait_mapper)

// NOLINTEND(bugprone-reserved-identifier)

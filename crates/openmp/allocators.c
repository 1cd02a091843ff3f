/* Stands in for the runtime's allocators in a process that starts libomp before any library with
 * device code. libomp looks for those functions only once, as it starts, and just before that it
 * opens each library in OMP_TOOL_LIBRARIES. `offload run` lists this library there. */

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static int take_name_of_runtime(struct dl_phdr_info *library, size_t size, void *name) {
  (void)size;
  const char *path = library->dlpi_name;
  if (!strstr(path, "/liboffload_omp.so") && !strstr(path, "/libomptarget.so"))
    return 0;
  *(char **)name = strdup(path);
  return 1;
}

/* A function of whichever offloading runtime has been loaded by now, or null. */
static void *find(const char *function) {
  char *name = NULL;
  dl_iterate_phdr(take_name_of_runtime, (void *)&name);
  void *runtime = name ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  free(name);
  return runtime ? dlsym(runtime, function) : NULL;
}

/* This library is no tool. It only joins the scope that libomp is about to search. */
void *ompt_start_tool(unsigned version, const char *runtime) {
  (void)version, (void)runtime;
  Dl_info own;
  if (!find("llvm_omp_target_alloc_host") && dladdr((void *)find, &own))
    dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  return NULL;
}

/* The blocks from before there was a runtime. They are the host's, as libomp's own would be. */
static void *early_blocks;
static pthread_mutex_t early_lock = PTHREAD_MUTEX_INITIALIZER;

static int compare(const void *one, const void *other) { return (one > other) - (one < other); }

static void *allocate(const char *function, size_t size, int device) {
  void *(*theirs)(size_t, int) = find(function);
  if (theirs)
    return theirs(size, device);
  void *block = malloc(size);
  pthread_mutex_lock(&early_lock);
  const bool is_noted = block && tsearch(block, &early_blocks, compare);
  pthread_mutex_unlock(&early_lock);
  if (!is_noted)
    free(block);
  return is_noted ? block : NULL;
}

static void release(const char *function, void *block, int device) {
  pthread_mutex_lock(&early_lock);
  const bool is_early = tdelete(block, &early_blocks, compare);
  pthread_mutex_unlock(&early_lock);
  void (*theirs)(void *, int) = is_early ? NULL : find(function);
  if (theirs)
    theirs(block, device);
  else
    free(block);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the macro defines functions, and is no expression. */
#define ALLOCATOR(kind)                                                                            \
  void *llvm_omp_target_alloc_##kind(size_t size, int device) {                                    \
    return allocate(__func__, size, device);                                                       \
  }                                                                                                \
  void llvm_omp_target_free_##kind(void *block, int device) { release(__func__, block, device); }
/* NOLINTEND(bugprone-macro-parentheses) */

ALLOCATOR(host)
ALLOCATOR(shared)
ALLOCATOR(device)

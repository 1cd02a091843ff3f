/* To be preloaded. It counts the runtime's calls of the library, and fails call number FAIL_CALL.
 * However the program ends, it then says what is still out. The compiler's command line lists the
 * functions: -DCALLS='WRAP(pool_acquire) ...'. All take at most six words. */

#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DRIVER_ERROR = 13, ABORTED = 134, LINGER_MS = 50 };

typedef int32_t function_t(intptr_t, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t);

static struct {
  const char *taker, *giver;
  int out;
} resources[] = {{"offload_memory_alloc", "offload_memory_free", 0},
                 {"pool_acquire", "pool_release", 0},
                 {"binary_parse", "binary_destroy", 0}};
static long calls;
static const char *failed = "nothing";

/* A call that gives something back is made even if it is to fail, as the library's own would. */
static int32_t forward(const char *name, const intptr_t *words) {
  const char *setting = getenv("FAIL_CALL");
  const bool fails = setting && ++calls == strtol(setting, NULL, 10);
  int *taken = NULL, *given = NULL;
  for (size_t i = 0; i < sizeof resources / sizeof *resources; i++) {
    taken = strcmp(name, resources[i].taker) == 0 ? &resources[i].out : taken;
    given = strcmp(name, resources[i].giver) == 0 ? &resources[i].out : given;
  }
  failed = fails ? name : failed;
  if (fails && !given)
    return DRIVER_ERROR;
  function_t *function = (function_t *)dlsym(RTLD_NEXT, name);
  const int32_t status = function(words[0], words[1], words[2], words[3], words[4], words[5]);
  if (status == 0 && taken)
    ++*taken;
  if (status == 0 && given)
    --*given;
  return fails ? DRIVER_ERROR : status;
}

#define WRAP(name)                                                                                 \
  int32_t name(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f) {           \
    return forward(#name, (const intptr_t[]){a, b, c, d, e, f});                                   \
  }
#ifndef CALLS
#define CALLS WRAP(pool_acquire)
#endif
CALLS

__attribute__((destructor)) static void report(void) {
  // NOLINTNEXTLINE(bugprone-signal-handler): the signal comes from abort
  dprintf(STDERR_FILENO, "failed %s; out: %d blocks, %d of pools, %d binaries\n", failed,
          resources[0].out, resources[1].out, resources[2].out);
}

static void on_abort(int number) {
  (void)number;
  /* A wait that failed has left its work running, which must still find all that it reads. */
  if (strcmp(failed, "offload_stream_synchronize") == 0)
    poll(NULL, 0, LINGER_MS);
  report();
  _exit(ABORTED);
}

__attribute__((constructor)) static void start(void) { signal(SIGABRT, on_abort); }

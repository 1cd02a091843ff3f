/* Opens, uses and closes a plugin 1,000 times, in a program that is not linked to the library.
 * Usage: reload PLUGIN */

#include "plugin.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

/* On a thread that ends after the plugin is closed. */
static void *use_once(void *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library)
    return dlerror();
  const plugin_t *plugin = dlsym(library, "plugin");
  if (plugin->start(NULL) || plugin->work() || !plugin->give_back() || plugin->stop())
    return "the plugin failed";
  dlclose(library);
  return NULL;
}

/* A stream's worker ends a little after its stream, and holds memory until then. */
static size_t heap_in_use(void) {
  enum { LINKS_WITH_ONE_THREAD = 3 };
  struct stat threads;
  while (stat("/proc/self/task", &threads) == 0 && threads.st_nlink > LINKS_WITH_ONE_THREAD)
    sched_yield();
  return mallinfo2().uordblks;
}

int main(int argc, char **argv) {
  /* Or a new arena, for a thread that overlaps with another, would count as growth. */
  mallopt(M_ARENA_MAX, 1);
  size_t settled = 0;
  for (int round = 0; round < 1000; round++) {
    pthread_t thread;
    void *failure = "no plugin is named, or no thread starts";
    if (argc == 2 && pthread_create(&thread, NULL, use_once, argv[1]) == 0)
      pthread_join(thread, &failure);
    if (failure) {
      fprintf(stderr, "round %d: %s\n", round, (char *)failure);
      return 1;
    }
    settled = round == 50 ? heap_in_use() : settled;
  }
  const size_t last = heap_in_use();
  printf("the heap went from %zu to %zu bytes\n", settled, last);
  return last > settled + 8192;
}

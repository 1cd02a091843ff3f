#include "client.h"

#include "warning.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static tool_t *client;
static _Atomic(function_t) callbacks[EVENT_LIMIT];

static lookup_t runtime_lookup;
static set_callback_t runtime_set_callback;
static get_callback_t runtime_get_callback;
static bool is_held[EVENT_LIMIT];

static start_tool_t *entry_of(void *library) {
  return (start_tool_t *)dlsym(library, "ompt_start_tool");
}

static bool is_library_of(start_tool_t *entry, const char *path) {
  void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (!library)
    return false;
  const bool is_same = entry_of(library) == entry;
  dlclose(library);
  return is_same;
}

/* Those before `self` have declined already. */
static size_t offset_after(start_tool_t *self, const char *list) {
  char *copy = strdup(list), *rest = copy;
  const char *path = NULL;
  while ((path = strsep(&rest, ":")) && !(*path && is_library_of(self, path)))
    continue;
  const size_t offset = path ? (size_t)(path - copy) + strlen(path) : 0;
  free(copy);
  return offset;
}

void client_start(start_tool_t *self, start_tool_t *next, unsigned omp_version,
                  const char *runtime_version) {
  start_tool_t *loaded[] = {next, (start_tool_t *)dlsym(RTLD_NEXT, "ompt_start_tool")};
  for (int i = 0; i < 2 && !client; i++)
    client = loaded[i] ? loaded[i](omp_version, runtime_version) : NULL;
  /* If the runtime has not come to the list, no tool on it has declined. */
  const bool is_from_list = !next && !loaded[1];
  const char *list = secure_getenv("OMP_TOOL_LIBRARIES");
  char *later = list ? strdup(list + (is_from_list ? offset_after(self, list) : 0)) : NULL;
  char *rest = later;
  for (const char *path; !client && (path = strsep(&rest, ":"));) {
    if (!*path)
      continue;
    void *library = dlopen(path, RTLD_LAZY);
    if (!library) {
      warn("%s", dlerror());
      continue;
    }
    start_tool_t *start = entry_of(library);
    if (start)
      client = start(omp_version, runtime_version);
    else
      warn("%s does not define ompt_start_tool", path);
    if (!client)
      dlclose(library);
  }
  free(later);
}

static set_result_t set_callback(event_t event, function_t callback) {
  if ((unsigned)event >= EVENT_LIMIT)
    return runtime_set_callback(event, callback);
  callbacks[event] = callback;
  return is_held[event] ? SET_ALWAYS : runtime_set_callback(event, callback);
}

static int get_callback(event_t event, function_t *callback) {
  if ((unsigned)event >= EVENT_LIMIT || !is_held[event])
    return runtime_get_callback(event, callback);
  const function_t set = callbacks[event];
  if (set)
    *callback = set;
  return set != NULL;
}

static function_t lookup(const char *name) {
  if (strcmp(name, "ompt_set_callback") == 0)
    return (function_t)set_callback;
  if (strcmp(name, "ompt_get_callback") == 0)
    return (function_t)get_callback;
  return runtime_lookup(name);
}

void client_hold(event_t event) { is_held[event] = true; }

void client_initialize(lookup_t runtime, int initial_device) {
  runtime_lookup = runtime;
  runtime_set_callback = (set_callback_t)runtime("ompt_set_callback");
  runtime_get_callback = (get_callback_t)runtime("ompt_get_callback");
  if (!client || client->initialize(lookup, initial_device, &client->data))
    return;
  /* It has changed its mind. The runtime would drop its callbacks, had it been the only tool. */
  client = NULL;
  for (unsigned event = 0; event < EVENT_LIMIT; event++)
    if (callbacks[event])
      set_callback(event, NULL);
}

void client_finalize(void) {
  if (client && client->finalize)
    client->finalize(&client->data);
  for (unsigned event = 0; event < EVENT_LIMIT; event++)
    callbacks[event] = NULL;
}

function_t client_callback(event_t event) { return callbacks[event]; }

/* Three copies of the library in one process: the shared one, and a static one in each of two
 * plugins. All make the same calls, so their handles would be equal unless they saw to it. */

#include "handles.h"

#include <dlfcn.h>

static const handles_api_t *open_copy(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  CHECK(library);
  return dlsym(library, "handles_api");
}

TEST(each_copy_refuses_the_others_handles) {
  const handles_api_t *copies[] = {&(handles_api_t){make_handles, check_refused, use_and_end},
                                   open_copy(PLUGINS "/libstatic_copy_0.so"),
                                   open_copy(PLUGINS "/libstatic_copy_1.so")};
  /* Later rounds have handles of later generations. */
  for (int round = 0; round < 20; round++) {
    handles_t handles[LENGTH(copies)];
    for (size_t i = 0; i < LENGTH(copies); i++)
      handles[i] = copies[i]->make();
    for (size_t maker = 0; maker < LENGTH(copies); maker++)
      for (size_t user = 0; user < LENGTH(copies); user++)
        if (user != maker)
          copies[user]->check_refused(&handles[maker], OFFLOAD_ERROR_INVALID_HANDLE);
    for (size_t i = 0; i < LENGTH(copies); i++)
      copies[i]->use_and_end(&handles[i]);
  }
}

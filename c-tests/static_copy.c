/* A plugin with a copy of the library, and of the harness, to itself. */

#include "handles.h"

const handles_api_t handles_api = {make_handles, check_refused, use_and_end};

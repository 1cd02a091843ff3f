#pragma once

#include <stdio.h>
#include <unistd.h>

/* Tells the user why a tool that they listed cannot do its job: all that we ever print. */
#define warn(format, ...)                                                                          \
  dprintf(STDERR_FILENO, "offload: OMP_TOOL_LIBRARIES: " format "\n", ##__VA_ARGS__)

/* The settings that change which code runs, and must change nothing else. */

#pragma once

#include "test.h"

/* Runs `body` in a child with no trace, and in one with. Each must exit with 0. */
void traced_and_not(void (*body)(void));
/* The same, with the fast paths on and then off. */
void under_each_setting(void (*body)(void));
/* Devices make one stream and one event at first, so that pools soon have to grow. */
void start_with_small_pools(void);

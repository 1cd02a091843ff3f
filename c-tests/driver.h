/* For tests that are linked to one front of the simulated driver. */

#pragma once

#include "device.h"
#include "simulator.h"

/* The first for CUDA, the second for HIP. */
#define BY_VENDOR(cuda, hip) (IS_CUDA ? (cuda) : (hip))

#define DRIVER_ALLOC BY_VENDOR("cuMemAlloc_v2", "hipMalloc")
#define DRIVER_LAUNCH BY_VENDOR("cuLaunchKernel", "hipModuleLaunchKernel")

enum { CODE_OUT_OF_MEMORY = 2, CODE_ILLEGAL_ADDRESS = 700, CODE_UNKNOWN = 999 };

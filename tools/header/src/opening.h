/* offload: pools, profiler hooks, a device-binary parser, and devices.
 * SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
 * Written by cbindgen from src/abi and src/capi. To change it, edit those: scripts/header.sh.
 *
 * These rules hold for every function, and its own comment adds only what is particular to it.
 *
 * Errors    A call returns a status, and results through pointers. A failed call leaves them
 *           alone, and offload_last_error() says why. Any call may return INVALID_ARGUMENT,
 *           INVALID_HANDLE, OUT_OF_MEMORY, FORKED or INTERNAL, each after OFFLOAD_ERROR_.
 *           "Those of a device" are DRIVER, DEVICE_LOST and UNSUPPORTED.
 * Aborting  The library never exits. It aborts in one case: malloc fails for one of its own small
 *           records. A size that the caller or a file chose gives OUT_OF_MEMORY, and each of its
 *           queues is bounded: at the bound the caller waits, or in a callback gets EXHAUSTED.
 * Threads   Every call may be made from any thread, at the same time as any other. A
 *           pthread_cancel takes effect after the call. No callback runs under one of our locks.
 * Ownership The library keeps no pointer that it is given, unless the comment says so. What it
 *           hands out is its own, unless the comment names the call that ends it.
 * Handles   A null, stale or twice-destroyed handle is an error, in any order of teardown.
 * Structs   Zero a struct, then set struct_size to its sizeof. Zero in a field is its default.
 *           Structs only grow, so a program runs with any later release of the library.
 * Process   Loading the library starts no thread and calls no driver. It may be called from atexit,
 *           and from constructors and destructors, under dlopen and dlclose too. A forked child
 *           starts afresh, with no profiler and no runtime, and gets FORKED from what it inherited.
 */

#ifndef OFFLOAD_H
#define OFFLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What tests and stand-in kernels see of the simulated driver. */

#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A stand-in is `void NAME(const sim_launch_t *)`, called once for the whole grid. An AMD code
 * object's parameters are not read, so the stand-in's library also defines
 * `const size_t NAME_parameters[]`: their sizes, then 0. */
typedef struct sim_launch_t {
  uint32_t grid[3], block[3];
  size_t shared_memory;
  void *const *arguments;
  /* The address of a global of the kernel's module. */
  void *(*global)(const struct sim_launch_t *launch, const char *name);
  const void *module;
} sim_launch_t;

#pragma GCC visibility push(default)

/* How often a driver function has been called; with null, all of them. */
uint64_t sim_calls(const char *function);
/* The next call of this function fails with `code`. */
void sim_fail_next(const char *function, int code);
/* The device has a fatal fault. On HIP that takes all devices. */
void sim_fault(int device, int code);
/* Streams of the device start no more work until it is let go. */
void sim_hold(int device, int is_held);
/* How many events that can be timed were ever made. */
uint64_t sim_timed_events(void);
size_t sim_memory_in_use(int device);

/* As the program's own use of the driver: makes a device current on this thread; -1 for none. */
void sim_set_current(int device);
/* The current device, plus 100 for each context under it on the thread's stack. */
int sim_current(void);
/* The error that HIP keeps for the program to fetch. */
int sim_lingering_error(void);

/* The program's own streams, events and memory, on a device that is open. */
void *sim_stream_create(int device);
void *sim_event_create(int device);
void *sim_alloc(int device, size_t size);
void sim_destroy(int device, void *object);
void sim_fill(int device, void *stream, void *to, uint8_t value, size_t size);
void sim_record(int device, void *event, void *stream);
void sim_synchronize(int device, void *stream);
/* Another thread of the program starts or ends a graph capture, in the global mode. */
void sim_capture(int is_capturing);
int sim_capture_mode(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

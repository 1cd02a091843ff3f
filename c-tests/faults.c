/* Fails each driver call of a full run in turn. The simulated driver refuses any leak. */

#include "driver.h"
#include "kernels.h"
#include "listener.h"

#include <sys/mman.h>

/* What the runs, each a child process, have seen. */
static struct {
  uint64_t calls;
  int errors, recoveries;
} *seen;

static int do_nothing(void *user) { return user != NULL; }

static offload_status_t use_two_devices(const offload_device_t devices[2]) {
  rig_t rig = {.device = devices[0]};
  offload_module_t module;
  offload_kernel_t saxpy;
  void *stream, *other, *event, *near, *far, *pinned, *global;
  bool is_done;
  const offload_alloc_options_t pin = SIZED(offload_alloc_options_t, .kind = OFFLOAD_MEMORY_PINNED);
  return offload_device_pools(rig.device, &rig.streams, &rig.events)
             ?: offload_module_load(rig.device, kernels, kernels_size, &module)
             ?: offload_module_kernel(module, "saxpy", &saxpy)
             ?: offload_module_global(module, "counter", &global, NULL)
             ?: try_saxpy(&rig, saxpy, 2)
             ?: pool_acquire(rig.streams, &stream)
             ?: pool_acquire(rig.streams, &other)
             ?: pool_acquire(rig.events, &event)
             ?: offload_memory_alloc(devices[0], 64, NULL, &near)
             ?: offload_memory_alloc(devices[0], 64, &pin, &pinned)
             ?: offload_memory_alloc(devices[1], 64, NULL, &far)
             ?: offload_memory_copy_peer(stream, near, devices[1], far, 64)
             ?: offload_stream_call(stream, do_nothing, NULL)
             ?: offload_event_record(event, stream)
             ?: offload_stream_wait(other, event)
             ?: offload_memory_copy(other, pinned, near, 64, OFFLOAD_COPY_TO_HOST, 0)
             ?: offload_memory_free(devices[0], near, other)
             ?: offload_event_query(event, &is_done)
             ?: offload_memory_trim(devices[0], 0)
             ?: offload_device_synchronize(devices[0])
             ?: offload_module_unload(module);
}

static void run(void) {
  listen_to(0, 0);
  const int current = sim_current();
  offload_device_t devices[3];
  size_t count;
  OK(offload_runtime_start());
  OK(offload_device_list(devices, LENGTH(devices), &count));
  const offload_status_t status = count == 3 ? use_two_devices(devices) : OFFLOAD_ERROR_DRIVER;
  CHECK(status == OFFLOAD_OK || status == OFFLOAD_ERROR_DRIVER ||
        status == OFFLOAD_ERROR_OUT_OF_MEMORY);
  OK(offload_runtime_stop());
  EQUAL(sim_current(), current);
  seen->calls = sim_calls(NULL);
  ++*(status == OFFLOAD_OK ? &seen->recoveries : &seen->errors);
}

static void fail_each_call_with(const char *code) {
  seen = mmap(NULL, sizeof *seen, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  setenv("LIBOMPTARGET_NUM_INITIAL_STREAMS", "1", 1);
  setenv("LIBOMPTARGET_NUM_INITIAL_EVENTS", "1", 1);
  setenv("SIM_FAIL_CODE", code, 1);
  EQUAL(in_child(run), 0);
  const uint64_t calls = seen->calls;
  CHECK(seen->recoveries == 1 && calls > 100);
  for (uint64_t call = 1; call <= calls; call++) {
    char number[24];
    snprintf(number, sizeof number, "%llu", (unsigned long long)call);
    setenv("SIM_FAIL_CALL", number, 1);
    if (in_child(run) != 0)
      fail(HERE, number);
  }
  printf("simulated: %d errors, %d recoveries\n", seen->errors, seen->recoveries - 1);
  CHECK(seen->errors > 20 && seen->recoveries > 50);
}

TEST(each_call_fails_with_an_unknown_error) { fail_each_call_with("999"); }
TEST(each_call_runs_out_of_memory) { fail_each_call_with("2"); }

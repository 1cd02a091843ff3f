/* Succeeds if the system gives this process a hardware watchpoint that raises a signal. */

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
  static char watched;
  struct perf_event_attr attributes = {
      .type = PERF_TYPE_BREAKPOINT,
      .size = sizeof attributes,
      .sample_period = 1,
      .exclude_kernel = 1,
      .exclude_hv = 1,
      .remove_on_exec = 1,
      .sigtrap = 1,
      .bp_type = HW_BREAKPOINT_RW,
      .bp_addr = (uintptr_t)&watched,
      .bp_len = 1,
  };
  return syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0) < 0;
}

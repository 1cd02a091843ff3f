/* The process runs on a clock of this file's: a read takes 20 ns, and tests make it leap. */

#include "device.h"
#include "listener.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MILLISECOND 1000000ULL
#define SECOND (1000 * MILLISECOND)

static _Atomic uint64_t simulated_ns = 1000 * SECOND;
static _Thread_local int reads;

int clock_gettime(clockid_t clock, struct timespec *time) {
  if (clock != CLOCK_MONOTONIC)
    return (int)syscall(SYS_clock_gettime, clock, time);
  const uint64_t ns = simulated_ns += 20;
  *time = (struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)};
  reads++;
  return 0;
}

static rig_t open_on_simulated_clock(void) {
  setenv("OFFLOAD_SYSTEM_CLOCK", "1", 1);
  setenv("SIM_DELAY_US", "0", 1);
  return open_device(0);
}

TEST(with_no_profiler_no_clock_is_read) {
  const rig_t rig = open_on_simulated_clock();
  offload_kernel_t saxpy = find_kernel(load_kernels(&rig), "saxpy");
  OK(try_saxpy(&rig, saxpy, 2));
  offload_record_t record = SIZED(offload_record_t, .kind = OFFLOAD_KIND_KERNEL);
  OK(profiler_begin(&record));
  OK(profiler_end(&record));
  OK(profiler_report(&record));
  EQUAL(reads, 0);
  listen_to(0, 0);
  OK(profiler_begin(&record));
  EQUAL(reads, 1);
  OK(offload_runtime_stop());
}

static uint64_t leap, really_ran_at;
static offload_record_t latest_kernel, latest_clock;

static int leap_ahead(void *user) {
  (void)user;
  really_ran_at = simulated_ns;
  simulated_ns += leap;
  return 0;
}

static void keep_latest(void *user, const offload_record_t *record, void *data) {
  (void)user, (void)data;
  *(record->kind == OFFLOAD_KIND_KERNEL ? &latest_kernel : &latest_clock) = *record;
}

/* Each kernel runs long after it is queued and long before it is seen, so only the device's own
 * times can place it. The simulated device's clock runs 100 ppm fast: 360 ms in the hour. */
TEST(converted_times_stay_within_10_us_over_a_simulated_hour) {
  const rig_t rig = open_on_simulated_clock();
  OK(profiler_attach(&SIZED(offload_profiler_config_t, .on_record = keep_latest,
                            .kinds = OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_CLOCK),
                     NULL));
  offload_kernel_t kernel = find_kernel(load_kernels(&rig), "count");
  offload_stream_t stream = take_stream(&rig);
  uint64_t seed = 1;
  long long worst = 0;
  for (const uint64_t end = simulated_ns + 3600 * SECOND; simulated_ns < end;) {
    static gate_t gate;
    leap = (1 + pick(&seed, pick(&seed, 50) == 0 ? 30000 : 1000)) * MILLISECOND;
    hold(stream, &gate);
    OK(offload_stream_call(stream, leap_ahead, NULL));
    OK(launch_plain(stream, kernel));
    OK(offload_stream_call(stream, leap_ahead, NULL));
    gate.is_open = true;
    OK(offload_stream_synchronize(stream));
    EQUAL(latest_kernel.timing, OFFLOAD_TIMING_DEVICE);
    CHECK(latest_kernel.start_ns <= latest_kernel.end_ns);
    const long long error = llabs((long long)(latest_kernel.start_ns - really_ran_at));
    worst = error > worst ? error : worst;
  }
  printf("simulated: the worst error is %lld ns\n", worst);
  CHECK(worst < 10000);
  CHECK(latest_clock.clock_slope > 0.999899 && latest_clock.clock_slope < 0.999901);
  OK(offload_runtime_stop());
}

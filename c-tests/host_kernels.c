/* Host kernels: their arguments, their images' files, and `exit` from within them. */

#include "device.h"
#include "settings.h"
#include "task.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

static rig_t rig;

static offload_module_t load(const char *path) {
  size_t size;
  const unsigned char *image = read_file(path, &size);
  offload_module_t module;
  OK(offload_module_load(rig.device, image, size, &module));
  return module;
}

static offload_launch_t with_argument(void **arguments) {
  return SIZED(offload_launch_t, .arguments = arguments, .argument_count = 1);
}

#ifdef __x86_64__
TEST(a_kernel_takes_as_many_arguments_as_clang_allows) {
  enum { MOST = 65536 };
  static uintptr_t values[MOST + 1];
  static void *arguments[MOST + 1];
  for (size_t place = 0; place <= MOST; place++)
    values[place] = place, arguments[place] = &values[place];
  rig = open_device(0);
  offload_kernel_t kernel = find_kernel(load(KERNELS), "count_in_place");
  offload_stream_t stream = take_stream(&rig);
  offload_launch_t launch = SIZED(offload_launch_t, .arguments = arguments);
  const uint32_t counts[] = {8, 9, 64, 65, 1024, 1025, 8192, 8193, MOST};
  for (size_t i = 0; i < LENGTH(counts); i++) {
    uintptr_t matches = 0;
    values[0] = (uintptr_t)&matches, values[1] = launch.argument_count = counts[i];
    OK(offload_kernel_run(kernel, &launch));
    OK(offload_kernel_launch(stream, kernel, &launch));
    OK(offload_stream_synchronize(stream));
    EQUAL(matches, 2 * (counts[i] - 2));
  }
  launch.argument_count++;
  FAILS(UNSUPPORTED, offload_kernel_run(kernel, &launch));
}
#endif

static int count_files(const char *folder) {
  DIR *listing = opendir(folder);
  CHECK(listing);
  int count = 0;
  for (const struct dirent *entry; (entry = readdir(listing));)
    count += entry->d_name[0] != '.';
  closedir(listing);
  return count;
}

static void check_is_fresh(offload_module_t module) {
  int seen = 0, *address = &seen;
  void *arguments[] = {(void *)&address};
  const offload_launch_t launch = with_argument(arguments);
  OK(offload_kernel_run(find_kernel(module, "count_call"), &launch));
  EQUAL(seen, 1);
}

TEST(an_unload_leaks_no_descriptor_even_if_the_image_must_stay) {
  rig = open_device(0);
  const int before = count_files("/proc/self/fd");
  for (int round = 0; round < 100; round++) {
    offload_module_t module = load(round % 2 ? KERNELS : STAYING_KERNELS);
    check_is_fresh(module);
    OK(offload_module_unload(module));
  }
  EQUAL(count_files("/proc/self/fd"), before);
}

TEST(a_descriptor_that_the_program_has_taken_over_is_left_open) {
  rig = open_device(0);
  closefrom(3);
  offload_module_t first = load(KERNELS);
  check_is_fresh(first);
  EQUAL(close(3), 0);
  offload_module_t second = load(KERNELS);
  check_is_fresh(second);
  EQUAL(close(3), 0);
  EQUAL(open("/dev/null", O_RDONLY), 3);
  OK(offload_module_unload(first));
  OK(offload_module_unload(second));
  CHECK(fcntl(3, F_GETFD) >= 0);
}

TEST(an_image_does_not_take_the_place_of_a_closed_standard_stream) {
  rig = open_device(0);
  EQUAL(close(STDIN_FILENO), 0);
  check_is_fresh(load(KERNELS));
  CHECK(fcntl(STDIN_FILENO, F_GETFD) < 0);
}

static offload_module_t module;
static offload_stream_t stream;
static void *block;
static bool is_queued, is_on_worker;
static _Atomic bool has_launched;

/* What a tidy program's exit handler does. Each step would wait for the kernel. */
static void tidy_up(void) {
  CHECK(!is_queued || offload_stream_synchronize(stream) == OFFLOAD_ERROR_DRIVER);
  OK(offload_memory_free(rig.device, block, NULL));
  OK(offload_module_unload(module));
  OK(offload_runtime_stop());
}

static void *leave(void *unused) { exit(unused ? 1 : 5); }

static void exiting_kernel(void) {
  AWAIT(has_launched || !is_queued);
  if (is_on_worker)
    join(spawn(leave, NULL));
  leave(NULL);
}

static void run_exiting_kernel(void) {
  setenv("OFFLOAD_CACHE_BUDGET", "0", 1);
  rig = open_device(0);
  module = load(KERNELS), stream = take_stream(&rig), block = allocate(&rig, 64, NULL);
  atexit(tidy_up);
  void (*function)(void) = exiting_kernel;
  void *arguments[] = {(void *)&function};
  const offload_launch_t launch = with_argument(arguments);
  offload_kernel_t call = find_kernel(module, "call");
  OK(is_queued ? offload_kernel_launch(stream, call, &launch) : offload_kernel_run(call, &launch));
  has_launched = true;
  OK(offload_stream_synchronize(stream));
}

static void exit_in_each_place(void) {
  for (int way = 0; way < 4; way++) {
    is_queued = way & 1, is_on_worker = way & 2;
    EQUAL(in_child(run_exiting_kernel), 5);
  }
}

TEST(exit_within_a_kernel_or_on_its_worker_ends_the_process) { traced_and_not(exit_in_each_place); }

static offload_module_t parents_module;

static void inherit_module(void) {
  const rig_t rig = open_device(0);
  offload_module_t own, again;
  OK(offload_module_inherit(rig.device, parents_module, &own));
  OK(offload_module_inherit(rig.device, own, &again));
  CHECK(again == own && own != parents_module);
  OK(try_saxpy(&rig, find_kernel(own, "saxpy"), 2));
  OK(offload_module_unload(own));
  FAILS(INVALID_HANDLE, offload_module_inherit(rig.device, own, &again));
  OK(offload_runtime_stop());
  skip_leak_check();
}

TEST(a_child_inherits_a_module_of_the_hosts) {
  const rig_t rig = open_device(0);
  parents_module = load_kernels(&rig);
  EQUAL(in_child(inherit_module), 0);
  OK(try_saxpy(&rig, find_kernel(parents_module, "saxpy"), 3));
  OK(offload_runtime_stop());
}

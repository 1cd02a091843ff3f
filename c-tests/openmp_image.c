/* The demo's steps, with the image inside an executable that clang built from OpenMP. */

#include "device.h"
#include "listener.h"

enum { THREADS = 4, COUNT = 1000 };

static rig_t rig;
static offload_kernel_t kernel;

static void find_region(void *module, const offload_symbol_t *symbol) {
  if (symbol->kind == OFFLOAD_SYMBOL_KERNEL && strstr(symbol->name, "_saxpy_"))
    kernel = find_kernel(module, symbol->name);
}

static void run_region(int number) {
  float a = (float)number, values[COUNT];
  for (int i = 0; i < COUNT; i++)
    values[i] = (float)i;
  offload_stream_t stream = take_stream(&rig);
  void *environment = NULL, *block = allocate(&rig, sizeof values, stream);
  long length = COUNT;
  /* The launch environment, then the variables in the order of their first use. */
  const offload_launch_t launch =
      SIZED(offload_launch_t, .arguments = (void *[]){&environment, &length, &block, &a, &block},
            .argument_sizes = (size_t[]){8, 8, 8, 4, 8}, .argument_count = 5);
  OK(offload_memory_copy(stream, block, values, sizeof values, OFFLOAD_COPY_TO_DEVICE, 0));
  OK(offload_kernel_launch(stream, kernel, &launch));
  OK(offload_memory_copy(stream, values, block, sizeof values, OFFLOAD_COPY_TO_HOST,
                         OFFLOAD_FLAG_BLOCKING));
  OK(pool_release(rig.streams, stream));
  for (int i = 0; i < COUNT; i++)
    CHECK(values[i] == (float)(i + number * i));
}

TEST(a_target_region_runs_on_pooled_streams) {
  listener_t *listener = listen_to(OFFLOAD_KIND_KERNEL, 0);
  rig = open_device(0);
  size_t size, best;
  const void *bytes = read_file("openmp_kernel", &size);
  offload_binary_t binary;
  offload_module_t module;
  OK(binary_parse(bytes, size, &binary));
  OK(offload_device_select(binary, &rig.device, &best));
  OK(binary_image_data(binary, best, &bytes, &size));
  OK(offload_module_load(rig.device, bytes, size, &module));
  OK(binary_image_symbols(binary, best, find_region, module));
  on_threads(THREADS, run_region);
  EQUAL(listener->count, THREADS);
  CONTAINS(listener->heard[0].name, "__omp_offloading_");
  OK(offload_runtime_stop());
}

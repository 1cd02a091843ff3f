/* Loading a library: the best image of each unit, and the next best if the driver refuses it. */

#include "driver.h"

#include <elf.h>

#define DRIVER_LOAD BY_VENDOR("cuModuleLoadDataEx", "hipModuleLoadDataEx")

enum { CODE_NO_BINARY_FOR_GPU = 209 };

typedef struct {
  unsigned char bytes[1 << 16];
  size_t size;
} library_t;

static void append(library_t *library, const void *bytes, size_t size) {
  CHECK(library->size + size <= sizeof library->bytes);
  memcpy(library->bytes + library->size, bytes, size);
  library->size += size;
}

static offload_status_t load(const rig_t *rig, const library_t *library, offload_module_t *module) {
  return offload_module_load(rig->device, library->bytes, library->size, module);
}

#if IS_CUDA

/* Adds a member, and so a unit, with the one kernel `name` and the global `name`_data. */
static void add_ptx_unit(library_t *archive, const char *target, const char *name) {
  char text[256], header[61];
  const int size = snprintf(text, sizeof text,
                            ".version 7.0\n.target %s\n.global .u32 %s_data;\n.entry %s() {}\n",
                            target, name, name);
  if (archive->size == 0)
    append(archive, "!<arch>\n", strlen("!<arch>\n"));
  snprintf(header, sizeof header, "%-48s%-10d`\n", "k.ptx/", size);
  append(archive, header, strlen(header));
  append(archive, text, (size_t)size + (size_t)size % 2);
}

TEST(a_module_has_the_kernels_and_globals_of_each_unit) {
  const rig_t rig = open_device(0);
  static library_t library;
  add_ptx_unit(&library, "sm_70", "first");
  add_ptx_unit(&library, "sm_120", "too_new");
  add_ptx_unit(&library, "sm_52", "last");
  offload_module_t module;
  offload_kernel_t kernel;
  void *global;
  OK(load(&rig, &library, &module));
  CHECK(find_kernel(module, "first") != find_kernel(module, "last"));
  OK(offload_module_global(module, "last_data", &global, NULL));
  FAILS(NOT_FOUND, offload_module_kernel(module, "too_new", &kernel));
  SAYS("1 of 3 units could not be loaded");
  SAYS("unit 1 has ptx for sm_120");
  OK(offload_module_unload(module));
  EQUAL(sim_calls("cuModuleUnload"), 2);
  OK(offload_runtime_stop());
}

static const char constructors[] = ".version 7.0\n.target sm_70\n"
                                   ".global .u64 __init_array_object_late_ab_65535 = 13;\n"
                                   ".global .u64 __fini_array_object_only_ab_65535 = 21;\n"
                                   ".global .u64 __init_array_object_early_ab_99 = 11;\n"
                                   ".global .u64 __init_array_object_next_ab_101 = 12;\n"
                                   ".global .u64 __init_array_start;\n"
                                   ".global .u64 __init_array_end;\n"
                                   ".global .u64 __fini_array_start;\n"
                                   ".global .u64 __fini_array_end;\n"
                                   ".entry nvptx$device$init() {}\n"
                                   ".entry nvptx$device$fini() {}\n";

static uint64_t word_at(const rig_t *rig, const void *address) {
  uint64_t word;
  OK(offload_memory_copy_now(rig->device, &word, address, sizeof word, OFFLOAD_COPY_TO_HOST, 0));
  return word;
}

static const uint64_t *bound(const rig_t *rig, offload_module_t module, const char *name) {
  void *global;
  const uint64_t *value;
  OK(offload_module_global(module, name, &global, NULL));
  OK(offload_memory_copy_now(rig->device, (void *)&value, global, sizeof value,
                             OFFLOAD_COPY_TO_HOST, 0));
  return value;
}

TEST(a_module_owns_arrays_of_its_constructors_and_destructors_in_order_of_priority) {
  const rig_t rig = open_device(0);
  const size_t before = sim_memory_in_use(0);
  offload_module_t module;
  OK(offload_module_load(rig.device, constructors, strlen(constructors), &module));
  const uint64_t *init = bound(&rig, module, "__init_array_start");
  const uint64_t *fini = bound(&rig, module, "__fini_array_start");
  EQUAL(bound(&rig, module, "__init_array_end") - init, 3);
  EQUAL(bound(&rig, module, "__fini_array_end") - fini, 1);
  for (int index = 0; index < 3; index++)
    EQUAL(word_at(&rig, init + index), 11 + index);
  EQUAL(word_at(&rig, fini), 21);
  EQUAL(sim_calls(DRIVER_LAUNCH), 0);
  OK(offload_module_unload(module));
  EQUAL(sim_memory_in_use(0), before);

  const char *const steps[] = {"cuModuleGetGlobal_v2", DRIVER_ALLOC, "cuStreamCreate",
                               "cuMemcpyDtoDAsync_v2", "cuMemcpyHtoDAsync_v2"};
  for (size_t step = 0; step < LENGTH(steps); step++) {
    sim_fail_next(steps[step], CODE_UNKNOWN);
    FAILS(DRIVER, offload_module_load(rig.device, constructors, strlen(constructors), &module));
    SAYS(steps[step]);
    EQUAL(sim_memory_in_use(0), before);
  }
  OK(offload_runtime_stop());
}

TEST(a_refused_unit_spares_the_others_and_a_failing_driver_does_not) {
  const rig_t rig = open_device(0);
  static library_t library;
  add_ptx_unit(&library, "sm_70", "first");
  add_ptx_unit(&library, "sm_70", "last");
  offload_module_t module;
  offload_kernel_t kernel;
  sim_fail_next(DRIVER_LOAD, CODE_UNKNOWN);
  FAILS(DRIVER, load(&rig, &library, &module));
  sim_fail_next(DRIVER_LOAD, CODE_NO_BINARY_FOR_GPU);
  OK(load(&rig, &library, &module));
  find_kernel(module, "last");
  FAILS(NOT_FOUND, offload_module_kernel(module, "first", &kernel));
  SAYS("unit 0: cuModuleLoadDataEx failed");
  OK(offload_runtime_stop());
}

TEST(ptx_is_tried_after_a_refused_cubin) {
  const rig_t rig = open_device(0);
  size_t size;
  const unsigned char *const fatbin = read_file(CORPUS "/fatbin120_plain.fatbin", &size);
  offload_module_t module;
  sim_fail_next(DRIVER_LOAD, CODE_NO_BINARY_FOR_GPU);
  OK(offload_module_load(rig.device, fatbin, size, &module));
  EQUAL(sim_calls(DRIVER_LOAD), 2);
  OK(offload_runtime_stop());
}

#else

/* Adds an offload binary that leaves the target to its image. */
static void add_image(library_t *library, const void *image, size_t size) {
  enum { HEADER = 32, ENTRY = 40 };
  const uint64_t magic_and_version = 0x1ad10ff10;
  const uint64_t header[] = {magic_and_version, HEADER + ENTRY + size, HEADER, ENTRY};
  const uint64_t entry[] = {0, 0, 0, HEADER + ENTRY, size};
  append(library, header, sizeof header);
  append(library, entry, sizeof entry);
  append(library, image, size);
}

static void add_code_object(library_t *library, int version) {
  size_t size;
  const unsigned char *const image = read_file(CORPUS "/hsaco_v5_gfx90a.hsaco", &size);
  add_image(library, image, size);
  library->bytes[library->size - size + EI_ABIVERSION] = (unsigned char)(version - 2);
}

TEST(a_code_object_that_is_too_new_is_explained_and_an_older_one_is_tried) {
  const rig_t rig = open_device(0);
  static library_t library;
  offload_module_t module;
  add_code_object(&library, 6);
  if (IS_ROCM_5) {
    FAILS(INVALID_BINARY, load(&rig, &library, &module));
    SAYS("version 6, and HIP 5.2 takes up to version 4");
    SAYS("-mcode-object-version=4");
  }
  add_code_object(&library, 4);
  const uint64_t before = sim_calls(DRIVER_LOAD);
  OK(load(&rig, &library, &module));
  EQUAL(sim_calls(DRIVER_LOAD) - before, IS_ROCM_5 ? 2 : 1);
  OK(offload_runtime_stop());
}

TEST(when_all_images_are_refused_the_error_has_each_reason) {
  const rig_t rig = open_device(0);
  static library_t library;
  offload_module_t module;
  add_code_object(&library, 8);
  add_code_object(&library, 7);
  FAILS(INVALID_BINARY, load(&rig, &library, &module));
  SAYS("\nnext, elf");
  OK(offload_runtime_stop());
}

#endif

/* OpenMP's device routines, allocators, `interop` and pausing. */

// ON: ours all
// RUN: build
// RUN: run ./routines
// RUN: expect 5 '^offload: omp_target_'

// ON: ours 22 cuda hip
// RUN: build
// RUN: run ./routines

// ON: ours 19 22
// RUN: build
// RUN: build_tool mapping_tool.c
// RUN: run OMP_TOOL_LIBRARIES=./mapping_tool.so ./routines
// RUN: expect 2 '^operation type=[56] size=8 from=4 to=0 placed$'
// RUN: expect 1 '^operation type=2 size=6 from=0 to=3 placed$'
// RUN: expect 1 '^map size=8 flags=0x10 whole$'

#include "../check.h"

#include <omp.h>

#include <string.h>

/* With one device, `other` is that one too. */
static int host, other;

static void copies_and_fills(void) {
  char text[] = "abcdef", *first = omp_target_alloc(8, 0), *second = omp_target_alloc(8, other);
  CHECK(omp_target_memset(first, '-', 8, 0) == first);
  CHECK(omp_target_memcpy(first, text, 2, 1, 4, 0, host) == 0);
  CHECK(omp_target_memcpy(first, first, 1, 4, 1, 0, 0) == 0);
  CHECK(omp_target_memcpy(second, first, 6, 0, 0, other, 0) == 0);
  CHECK(omp_target_memcpy(text, second, 6, 0, 0, host, other) == 0);
  CHECK(strcmp(text, "-ef-e-") == 0);
  CHECK(omp_target_memcpy(text, second, 1, 0, 0, host, host + 1) != 0);
  CHECK(omp_target_alloc(0, 0) == NULL && omp_target_alloc((size_t)1 << 60, 0) == NULL);
  omp_target_free(first, 0);
  omp_target_free(second, other);
}

static void a_rectangle_goes_there_and_back(void) {
  short from[3][4][5], to[2][3][4] = {0}, *block = omp_target_alloc(sizeof(short[2][2][3]), 0);
  for (int i = 0; i < 60; i++)
    from[i / 20][i / 5 % 4][i % 5] = (short)i;
  const size_t volume[] = {2, 2, 3}, origin[] = {0, 0, 0}, from_at[] = {1, 2, 1},
               to_at[] = {0, 1, 1}, from_shape[] = {3, 4, 5}, to_shape[] = {2, 3, 4};
  CHECK(omp_target_memcpy_rect(block, from, sizeof(short), 3, volume, origin, from_at, volume,
                               from_shape, 0, host) == 0);
  CHECK(omp_target_memcpy_rect(to, block, sizeof(short), 3, volume, to_at, origin, to_shape, volume,
                               host, 0) == 0);
  for (int i = 0; i < 24; i++) {
    const int plane = i / 12, row = i / 4 % 3, column = i % 4;
    CHECK(to[plane][row][column] == (row && column ? from[plane + 1][row + 1][column] : 0));
  }
  CHECK(omp_target_memcpy_rect(to, block, sizeof(short), 3, volume, from_at, origin, to_shape,
                               volume, host, 0) != 0);
  omp_target_free(block, 0);
}

static void deferred_copies_keep_their_order(void) {
  int value = 5, result = 0, *block = omp_target_alloc(sizeof value, 0);
  omp_depend_t on_block;
#pragma omp depobj(on_block) depend(inout : block)
  CHECK(omp_target_memcpy_async(block, &value, sizeof value, 0, 0, 0, host, 1, &on_block) == 0);
#pragma omp target nowait is_device_ptr(block) depend(inout : block)
  *block *= 3;
  CHECK(omp_target_memcpy_async(&result, block, sizeof value, 0, 0, host, 0, 1, &on_block) == 0);
#pragma omp taskwait
#pragma omp depobj(on_block) destroy
  CHECK(result == 15);
  omp_target_free(block, 0);
}

static void associated_storage_stays_mapped(void) {
  int data[2] = {1, 2}, *block = omp_target_alloc(3 * sizeof(int), 0);
  CHECK(omp_target_associate_ptr(data, block, sizeof data, sizeof(int), 0) == 0);
  CHECK(omp_target_associate_ptr(data, block, sizeof data, 0, 0) != 0);
#pragma omp target exit data map(delete : data)
  CHECK(omp_get_mapped_ptr(&data[1], 0) == &block[2] &&
        omp_target_is_present(data, other) == !other);
  CHECK(omp_target_disassociate_ptr(data, 0) == 0 && !omp_target_is_present(data, 0));
  CHECK(omp_target_disassociate_ptr(data, 0) != 0);
  omp_target_free(block, 0);
}

static void both_sides_reach_shared_and_pinned_memory(void) {
  const omp_allocator_handle_t kinds[] = {llvm_omp_target_shared_mem_alloc,
                                          llvm_omp_target_host_mem_alloc};
  for (int kind = 0; kind < 2; kind++) {
    int *block = omp_alloc(sizeof *block, kinds[kind]);
    CHECK(block);
    *block = 1;
#pragma omp target is_device_ptr(block)
    *block += 1;
    CHECK(*block == 2);
    omp_free(block, kinds[kind]);
  }
}

static void an_interop_object_has_a_stream(void) {
  omp_interop_t object = omp_interop_none;
  int code;
#pragma omp interop init(targetsync : object) device(other)
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, &code) == other && code == omp_irc_success);
  CHECK(omp_get_interop_ptr(object, omp_ipr_targetsync, &code));
  CHECK(!omp_get_interop_int(object, omp_ipr_targetsync, &code) && code == omp_irc_type_ptr);
#pragma omp interop use(object)
#pragma omp interop destroy(object)
  CHECK(object == omp_interop_none);
}

int calls;
#pragma omp declare target(calls)

static int count_call(void) {
  int count;
#pragma omp target map(from : count)
  count = ++calls;
  return count;
}

static void only_a_hard_pause_forgets(void) {
  int data = 0;
#pragma omp target enter data map(to : data)
  CHECK(count_call() == 1 && omp_pause_resource(omp_pause_soft, 0) == 0);
  CHECK(count_call() == 2 && omp_target_is_present(&data, 0));
  CHECK(omp_pause_resource(omp_pause_hard, 0) == 0);
  CHECK(count_call() == 1 && !omp_target_is_present(&data, 0));
}

int main(void) {
  host = omp_get_initial_device();
  other = host - 1;
  copies_and_fills();
  a_rectangle_goes_there_and_back();
  deferred_copies_keep_their_order();
  associated_storage_stays_mapped();
  both_sides_reach_shared_and_pinned_memory();
  an_interop_object_has_a_stream();
  only_a_hard_pause_forgets();
  return 0;
}

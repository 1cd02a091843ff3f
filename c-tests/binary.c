/* The parser's C functions. The formats themselves are tested in tests/binary. */

#include "test.h"

static const unsigned char *bytes;
static size_t size;

static offload_binary_t parse(const char *path) {
  offload_binary_t binary;
  bytes = read_file(path, &size);
  OK(binary_parse(bytes, size, &binary));
  return binary;
}

static offload_image_info_t info_of(offload_binary_t binary, size_t index) {
  offload_image_info_t info = SIZED(offload_image_info_t);
  OK(binary_image_info(binary, index, &info));
  return info;
}

TEST(an_image_has_its_facts_and_points_into_the_callers_bytes) {
  offload_binary_t binary = parse(CORPUS "/ob19_ptx.bin");
  const offload_image_info_t info = info_of(binary, 0);
  CHECK(info.kind == OFFLOAD_IMAGE_PTX && !info.is_compressed);
  CHECK(strcmp(info.triple, "nvptx64-nvidia-cuda") == 0);
  bool has_arch = false;
  for (size_t i = 0; i < info.string_count; i++)
    has_arch |= !strcmp(info.strings[i].key, "arch") && !strcmp(info.strings[i].value, info.arch);
  CHECK(has_arch);
  const void *data;
  size_t data_size;
  OK(binary_image_data(binary, 0, &data, &data_size));
  CHECK(data > (const void *)bytes && (const unsigned char *)data + data_size <= bytes + size);
  EQUAL(data_size, info.size);
  FAILS(NOT_FOUND, binary_image_data(binary, 99, &data, &data_size));
  OK(binary_destroy(binary));
  FAILS(INVALID_HANDLE, binary_destroy(binary));
}

TEST(a_compressed_image_is_inflated_once) {
  offload_binary_t binary = parse(CORPUS "/fatbin135_zstd_all.fatbin");
  const void *first, *second;
  CHECK(info_of(binary, 0).is_compressed && info_of(binary, 0).kind == OFFLOAD_IMAGE_CUBIN);
  OK(binary_image_data(binary, 0, &first, &size));
  OK(binary_image_data(binary, 0, &second, &size));
  CHECK(first == second && memcmp(first, "\177ELF", 4) == 0);
  OK(binary_destroy(binary));
}

TEST(each_unit_of_a_library_has_its_own_best_image) {
  offload_binary_t binary = parse(CORPUS "/nvcc135_two_units.so");
  size_t index;
  EQUAL(info_of(binary, 1).unit, 0);
  EQUAL(info_of(binary, 3).unit, 1);
  OK(binary_select_in_unit(binary, 0, NULL, "sm_89", &index));
  EQUAL(index, 1);
  OK(binary_select_in_unit(binary, 1, NULL, "sm_89", &index));
  EQUAL(index, 2);
  FAILS(NOT_FOUND, binary_select_in_unit(binary, 1, NULL, "sm_90", &index));
  SAYS("unit 1 has cubin for sm_89");
  FAILS(NOT_FOUND, binary_select_in_unit(binary, 2, NULL, "sm_89", &index));
  SAYS("there is no unit 2, of 2");
  OK(binary_destroy(binary));
}

TEST(bad_input_names_the_field_and_its_offset) {
  offload_binary_t binary = parse(CORPUS "/ob15_x86.bin"), untouched = binary;
  FAILS(INVALID_BINARY, binary_parse(bytes, size / 2, &untouched));
  SAYS("size");
  SAYS("offset 8");
  CHECK(untouched == binary);
  FAILS(INVALID_ARGUMENT, binary_parse(NULL, 1, &untouched));
  FAILS(UNSUPPORTED, binary_parse("!<thin>\n", 8, &untouched));
  SAYS("thin archive");
}

TEST(selection_gives_an_image_or_the_reasons) {
  offload_binary_t binary = parse(CORPUS "/cubin129_sm_90a.cubin");
  size_t index = 9;
  OK(binary_select(binary, NULL, "sm_90", &index));
  EQUAL(index, 0);
  FAILS(NOT_FOUND, binary_select(binary, NULL, "sm_100", &index));
  SAYS("sm_90a");
  SAYS("sm_100");
  FAILS(INVALID_ARGUMENT, binary_select(binary, NULL, NULL, &index));
}

static void note_symbol(void *list, const offload_symbol_t *symbol) {
  const size_t used = strlen(list);
  snprintf((char *)list + used, 256 - used, "%s:%u:%d ", symbol->name, symbol->kind,
           (int)symbol->size);
}

TEST(symbols_are_listed) {
  static const char ptx[] = ".version 8.0\n.target sm_80\n.address_size 64\n"
                            ".visible .global .align 4 .u32 total;\n"
                            ".visible .entry add() { ret; }\n";
  offload_binary_t binary;
  char list[256] = "";
  OK(binary_parse(ptx, sizeof ptx, &binary));
  OK(binary_image_symbols(binary, 0, note_symbol, list));
  CONTAINS(list, "add:1:0 ");
  CONTAINS(list, "total:2:4 ");
}

TEST(entries_of_both_layouts_are_read) {
  const char *name = "global";
  const uint64_t old[] = {0x1000, (uintptr_t)name, 24, 2},
                 new[] = {0, 1 | 1 << 16 | 2ULL << 32, 0x1000, (uintptr_t)name, 24, 0, 0};
  offload_entry_t entry = SIZED(offload_entry_t);
  OK(binary_entry_read(old, sizeof old, &entry));
  CHECK(entry.stride == sizeof old && entry.name == name && entry.size == 24 && entry.flags == 2);
  OK(binary_entry_read(new, sizeof new, &entry));
  CHECK(entry.stride == sizeof new && entry.name == name && entry.size == 24 && entry.flags == 2);
  EQUAL(entry.producer, OFFLOAD_PRODUCER_OPENMP);
  FAILS(INVALID_BINARY, binary_entry_read(new, sizeof old, &entry));
}

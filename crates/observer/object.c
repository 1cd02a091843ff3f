#include "object.h"

#include <offload.h>

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_loaded(const struct dl_phdr_info *loaded, uintptr_t address, size_t size) {
  for (const Elf64_Phdr *part = loaded->dlpi_phdr; part < loaded->dlpi_phdr + loaded->dlpi_phnum;
       part++) {
    const uintptr_t offset = address - loaded->dlpi_addr - part->p_vaddr;
    if (part->p_type == PT_LOAD && part->p_flags & PF_R && offset < part->p_memsz &&
        size <= part->p_memsz - offset)
      return true;
  }
  return false;
}

static const void *file_bytes(const object_t *object, size_t offset, size_t size) {
  const bool is_within = offset <= object->file_size && size <= object->file_size - offset;
  return object->file && is_within ? object->file + offset : NULL;
}

static void map_file(object_t *object) {
  const char *path = *object->loaded.dlpi_name ? object->loaded.dlpi_name : "/proc/self/exe";
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return;
  struct stat status;
  const size_t size = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
  const char *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
  close(descriptor);
  if (bytes != MAP_FAILED) {
    object->file = bytes;
    object->file_size = size;
  }
}

/* Null after the last. */
static const Elf64_Shdr *section_at(const object_t *object, size_t index) {
  const Elf64_Ehdr *header = file_bytes(object, 0, sizeof *header);
  const size_t segments_size = object->loaded.dlpi_phnum * sizeof(Elf64_Phdr);
  const void *segments = header ? file_bytes(object, header->e_phoff, segments_size) : NULL;
  /* The file may have been replaced since it was loaded. */
  if (!segments || memcmp(segments, object->loaded.dlpi_phdr, segments_size) != 0 ||
      index >= header->e_shnum)
    return NULL;
  return file_bytes(object, header->e_shoff + index * sizeof(Elf64_Shdr), sizeof(Elf64_Shdr));
}

static const char *string_at(const object_t *object, size_t table_index, size_t offset) {
  const Elf64_Shdr *table = section_at(object, table_index);
  const char *strings = table ? file_bytes(object, table->sh_offset, table->sh_size) : NULL;
  if (!strings || offset >= table->sh_size || !memchr(strings + offset, 0, table->sh_size - offset))
    return "";
  return strings + offset;
}

typedef struct {
  uintptr_t address;
  struct dl_phdr_info holder;
} search_t;

static int take_if_holder(struct dl_phdr_info *loaded, size_t size, void *user) {
  (void)size;
  search_t *search = user;
  search->holder = *loaded;
  return is_loaded(loaded, search->address, 1);
}

bool object_open(object_t *object, const void *address) {
  search_t search = {.address = (uintptr_t)address};
  const bool is_found = dl_iterate_phdr(take_if_holder, &search);
  *object = (object_t){.loaded = search.holder};
  if (is_found)
    map_file(object);
  return is_found;
}

void object_close(const object_t *object) {
  if (object->file)
    munmap((void *)object->file, object->file_size);
}

bool object_has(const object_t *object, uintptr_t address, size_t size) {
  return is_loaded(&object->loaded, address, size);
}

symbol_t object_function(const object_t *object, uintptr_t address) {
  const Elf64_Shdr *section;
  for (size_t index = 0; (section = section_at(object, index)); index++) {
    const Elf64_Sym *symbols = file_bytes(object, section->sh_offset, section->sh_size);
    if (!symbols || (section->sh_type != SHT_SYMTAB && section->sh_type != SHT_DYNSYM))
      continue;
    for (size_t i = 0; i < section->sh_size / sizeof *symbols; i++) {
      const uintptr_t start = object->loaded.dlpi_addr + symbols[i].st_value;
      if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC && address - start < symbols[i].st_size)
        return (symbol_t){string_at(object, section->sh_link, symbols[i].st_name), start,
                          start + symbols[i].st_size};
    }
  }
  return (symbol_t){0};
}

static const Elf64_Shdr *entries_of(const object_t *object) {
  const Elf64_Shdr *section;
  for (size_t index = 0; (section = section_at(object, index)); index++) {
    const size_t names = ((const Elf64_Ehdr *)object->file)->e_shstrndx;
    const char *name = string_at(object, names, section->sh_name);
    if ((strcmp(name, "omp_offloading_entries") == 0 ||
         strcmp(name, "llvm_offload_entries") == 0) &&
        section->sh_size != 0 &&
        object_has(object, object->loaded.dlpi_addr + section->sh_addr, section->sh_size))
      break;
  }
  return section;
}

symbol_t *object_kernels(const object_t *object, size_t *count) {
  enum { SMALLEST_ENTRY = 32 };
  const Elf64_Shdr *table = entries_of(object);
  symbol_t *kernels = table ? calloc(table->sh_size / SMALLEST_ENTRY + 1, sizeof *kernels) : NULL;
  offload_entry_t entry = {.struct_size = sizeof entry};
  *count = 0;
  for (size_t at = 0; kernels && at < table->sh_size; at += entry.stride) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): ELF gives addresses as numbers
    const void *bytes = (const void *)(object->loaded.dlpi_addr + table->sh_addr + at);
    if (binary_entry_read(bytes, table->sh_size - at, &entry))
      break;
    if (entry.address && entry.size == 0)
      kernels[(*count)++] = (symbol_t){.name = entry.name, .start = (uintptr_t)entry.address};
  }
  return kernels;
}

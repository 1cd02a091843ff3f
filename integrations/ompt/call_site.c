#include "call_site.h"

#include <offload.h>

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as numbers

/* The program or library that holds a call site: as it is loaded, and its file. */
typedef struct {
  uintptr_t call_site;
  struct dl_phdr_info loaded;
  const char *file;
  size_t file_size;
} object_t;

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

static int take_if_holder(struct dl_phdr_info *loaded, size_t size, void *user) {
  (void)size;
  object_t *object = user;
  object->loaded = *loaded;
  return is_loaded(loaded, object->call_site, 1);
}

/* The file, for its sections and symbols, which are not loaded. */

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

static const char *function_around(const object_t *object, size_t *offset) {
  const Elf64_Shdr *section;
  for (size_t index = 0; (section = section_at(object, index)); index++) {
    const Elf64_Sym *symbols = file_bytes(object, section->sh_offset, section->sh_size);
    if (!symbols || (section->sh_type != SHT_SYMTAB && section->sh_type != SHT_DYNSYM))
      continue;
    for (size_t i = 0; i < section->sh_size / sizeof *symbols; i++) {
      *offset = object->call_site - object->loaded.dlpi_addr - symbols[i].st_value;
      if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC && *offset < symbols[i].st_size)
        return string_at(object, section->sh_link, symbols[i].st_name);
    }
  }
  return NULL;
}

#ifdef __x86_64__

/* A launch names its kernel by an address, the key of one of the object's offload entries. That
 * is the call's fifth argument, so the instructions just before the call put it in r8. */

enum { R8 = 8, ARGUMENTS_REACH = 64, LOOP_REACH = 16384, LONGEST_INSTRUCTION = 7 };

static const char *kernel_with_key(const object_t *object, uintptr_t key) {
  const Elf64_Shdr *section;
  for (size_t index = 0; (section = section_at(object, index)); index++) {
    const size_t names = ((const Elf64_Ehdr *)object->file)->e_shstrndx;
    const char *name = string_at(object, names, section->sh_name);
    const uintptr_t table = object->loaded.dlpi_addr + section->sh_addr;
    if ((strcmp(name, "omp_offloading_entries") != 0 &&
         strcmp(name, "llvm_offload_entries") != 0) ||
        !is_loaded(&object->loaded, table, section->sh_size))
      continue;
    offload_entry_t entry = {.struct_size = sizeof entry};
    for (size_t at = 0; at < section->sh_size; at += entry.stride) {
      if (binary_entry_read((const void *)(table + at), section->sh_size - at, &entry))
        break;
      if (key && (uintptr_t)entry.address == key && entry.size == 0)
        return entry.name;
    }
  }
  return NULL;
}

static uintptr_t operand_at(const uint8_t *code) {
  int32_t operand;
  memcpy(&operand, code, sizeof operand);
  return (uintptr_t)(intptr_t)operand;
}

/* The constant that the bytes at `at` would put in a register, or 0 if they do no such thing. */
static uintptr_t constant_loaded(const object_t *object, uintptr_t at, unsigned reg) {
  enum { REX = 0x40, REX_W = 0x48, LEA = 0x8d, LOAD = 0x8b, SET = 0xb8, SET_WIDE = 0xc7 };
  enum { RELATIVE = 0x05, DIRECT = 0xc0 };
  const uint8_t *code = (const uint8_t *)at;
  if (code[0] == (REX | reg / 8) && code[1] == SET + reg % 8)
    return operand_at(code + 2);
  if (code[0] == (REX_W | reg / 8) && code[1] == SET_WIDE && code[2] == (DIRECT | reg % 8))
    return operand_at(code + 3);
  if (code[0] != (REX_W | reg / 8 << 2) || code[2] != (reg % 8 << 3 | RELATIVE))
    return 0;
  uintptr_t address = at + LONGEST_INSTRUCTION + operand_at(code + 3);
  if (code[1] == LEA)
    return address;
  if (code[1] != LOAD || !is_loaded(&object->loaded, address, sizeof address))
    return 0;
  memcpy(&address, (const void *)address, sizeof address);
  return address;
}

/* The register that the bytes at `at` would copy to r8, or R8 if they do no such thing. */
static unsigned register_copied(uintptr_t at) {
  const uint8_t *code = (const uint8_t *)at;
  const bool is_copy = (code[0] & 0xfb) == 0x49 && code[1] == 0x89 && (code[2] & 0xc7) == 0xc0;
  return is_copy ? (code[0] & 4U) << 1 | (code[2] >> 3 & 7U) : R8;
}

static const char *kernel_launched(const object_t *object) {
  unsigned reg = R8;
  for (size_t back = LONGEST_INSTRUCTION; back < (reg == R8 ? ARGUMENTS_REACH : LOOP_REACH);
       back++) {
    const uintptr_t at = object->call_site - back;
    if (!is_loaded(&object->loaded, at, back))
      break;
    const uintptr_t key = constant_loaded(object, at, reg);
    if (key)
      return kernel_with_key(object, key);
    /* For a loop, the key is put in another register beforehand. */
    if (reg == R8)
      reg = register_copied(at);
  }
  return NULL;
}

#else

static const char *kernel_launched(const object_t *object) {
  (void)object;
  return NULL;
}

#endif

static char *describe(const object_t *object) {
  const char *kernel = kernel_launched(object);
  if (kernel)
    return strdup(kernel);
  size_t offset = 0;
  const char *place = function_around(object, &offset);
  if (!place) {
    const char *path = object->loaded.dlpi_name;
    place = *path ? basename(path) : program_invocation_short_name;
    offset = object->call_site - object->loaded.dlpi_addr;
  }
  char *name;
  return asprintf(&name, "%s+%#zx", place, offset) < 0 ? NULL : name;
}

char *call_site_describe(const void *call_site) {
  object_t object = {.call_site = (uintptr_t)call_site};
  if (!dl_iterate_phdr(take_if_holder, &object))
    return NULL;
  map_file(&object);
  char *name = describe(&object);
  if (object.file)
    munmap((void *)object.file, object.file_size);
  return name;
}

// NOLINTEND(performance-no-int-to-ptr)

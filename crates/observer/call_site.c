#include "call_site.h"

#include "object.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(performance-no-int-to-ptr): code is read by its addresses

typedef struct {
  object_t object;
  symbol_t *kernels;
  size_t kernel_count;
} holder_t;

static const char *kernel_with_key(const holder_t *holder, uintptr_t key) {
  for (size_t i = 0; i < holder->kernel_count && object_has(&holder->object, key, 1); i++)
    if (holder->kernels[i].start == key)
      return holder->kernels[i].name;
  return NULL;
}

#ifdef __x86_64__

/* Without the preloaded library, the key must be read from the code. It is the call's fifth
 * argument, so the instructions just before the call put it in r8. */

enum { R8 = 8, ARGUMENTS_REACH = 64, LOOP_REACH = 16384, LONGEST_INSTRUCTION = 7 };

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
  if (code[1] != LOAD || !object_has(object, address, sizeof address))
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

/* The instruction that gives the call before `call_site` its key, and that key; or 0. */
static uintptr_t key_load(const object_t *object, uintptr_t call_site, uintptr_t *key) {
  unsigned reg = R8;
  for (size_t back = LONGEST_INSTRUCTION; back < (reg == R8 ? ARGUMENTS_REACH : LOOP_REACH);
       back++) {
    const uintptr_t at = call_site - back;
    if (!object_has(object, at, back))
      break;
    *key = constant_loaded(object, at, reg);
    if (*key)
      return at;
    /* For a loop, the key is put in another register beforehand. */
    if (reg == R8)
      reg = register_copied(at);
  }
  return *key = 0;
}

/* Whether the four bytes at `at` could be an operand that stands for some kernel's key. */
static bool mentions_key(const holder_t *holder, uintptr_t at) {
  const uintptr_t absolute = operand_at((const uint8_t *)at), relative = at + 4 + absolute;
  uintptr_t indirect = 0;
  if (((const uint8_t *)at)[-2] == 0x8b && object_has(&holder->object, relative, sizeof indirect))
    memcpy(&indirect, (const void *)relative, sizeof indirect);
  const bool is_relative = (((const uint8_t *)at)[-1] & 0xc7) == 0x05;
  return is_relative ? kernel_with_key(holder, relative) || kernel_with_key(holder, indirect)
                     : kernel_with_key(holder, absolute) != NULL;
}

/* What the call before `after` goes to, or through. */
static uintptr_t callee(uintptr_t after) { return after + operand_at((const uint8_t *)after - 4); }

/* Whether some call like the one before `call_site` takes its key from the operand at `operand`. */
static bool is_taken_by_a_call(const object_t *object, uintptr_t operand, uintptr_t call_site) {
  for (uintptr_t after = operand + 4, key; after < operand + LOOP_REACH; after++) {
    if (!object_has(object, after, 1))
      break;
    if (callee(after) == callee(call_site) &&
        operand - key_load(object, after, &key) < LONGEST_INSTRUCTION)
      return true;
  }
  return false;
}

/* The compiler may merge the launches of two regions into one call, which a jump or a conditional
 * move then reaches with another key. So each key that is mentioned nearby must be accounted for.
 */
static uintptr_t key_passed(const holder_t *holder, uintptr_t call_site, symbol_t function) {
  uintptr_t key;
  key_load(&holder->object, call_site, &key);
  const uintptr_t start = function.name ? function.start : call_site - LOOP_REACH;
  const uintptr_t end = function.name ? function.end : call_site + LOOP_REACH;
  for (uintptr_t at = start; key && at + 4 <= end; at++)
    if (object_has(&holder->object, at - 2, 6) && mentions_key(holder, at) &&
        !is_taken_by_a_call(&holder->object, at, call_site))
      return 0;
  return key;
}

#else

static uintptr_t key_passed(const holder_t *holder, uintptr_t call_site, symbol_t function) {
  (void)holder, (void)call_site, (void)function;
  return 0;
}

#endif

static char *describe(const holder_t *holder, uintptr_t call_site, uintptr_t key) {
  const char *kernel = kernel_with_key(holder, key);
  symbol_t place = kernel ? (symbol_t){0} : object_function(&holder->object, call_site);
  if (!key)
    kernel = kernel_with_key(holder, key_passed(holder, call_site, place));
  if (kernel)
    return strdup(kernel);
  if (!place.name) {
    const char *path = holder->object.loaded.dlpi_name;
    place.name = *path ? basename(path) : program_invocation_short_name;
    place.start = holder->object.loaded.dlpi_addr;
  }
  char *name;
  return asprintf(&name, "%s+%#zx", place.name, call_site - place.start) < 0 ? NULL : name;
}

char *call_site_describe(const void *call_site, const void *key) {
  holder_t holder;
  /* The loader may have bound an inline function's key to another library's. */
  if (!object_open(&holder.object, key ? key : call_site))
    return NULL;
  holder.kernels = object_kernels(&holder.object, &holder.kernel_count);
  char *name = describe(&holder, (uintptr_t)call_site, (uintptr_t)key);
  free(holder.kernels);
  object_close(&holder.object);
  return name;
}

// NOLINTEND(performance-no-int-to-ptr)

/* The entry points whose return address OMPT tools are told. Rust has no way to read it, so each
 * passes it on to the function in src/exports whose name has `from_` in front. */

#include <stdint.h>

/* All their parameters are integers or pointers, and are only handed on. So is their result, or
 * the register for one. */
typedef uintptr_t word_t;

#define WORDS_2 word_t a, word_t b
#define WORDS_5 WORDS_2, word_t c, word_t d, word_t e
#define WORDS_6 WORDS_5, word_t f
#define WORDS_7 WORDS_6, word_t g
#define WORDS_9 WORDS_7, word_t h, word_t i
#define WORDS_11 WORDS_9, word_t j, word_t k
#define VALUES_2 a, b
#define VALUES_5 VALUES_2, c, d, e
#define VALUES_6 VALUES_5, f
#define VALUES_7 VALUES_6, g
#define VALUES_9 VALUES_7, h, i
#define VALUES_11 VALUES_9, j, k

#define ENTRY(name, count)                                                                         \
  word_t from_##name(void *caller, WORDS_##count);                                                 \
  word_t name(WORDS_##count) { return from_##name(__builtin_return_address(0), VALUES_##count); }

/* The limit on threads is also in the kernel's arguments. Without it the call fits in registers. */
word_t from___tgt_target_kernel(void *caller, WORDS_5);
word_t __tgt_target_kernel(WORDS_6) {
  (void)d;
  return from___tgt_target_kernel(__builtin_return_address(0), a, b, c, e, f);
}

ENTRY(__tgt_target_data_begin_mapper, 9)
ENTRY(__tgt_target_data_begin_nowait_mapper, 9)
ENTRY(__tgt_target_data_end_mapper, 9)
ENTRY(__tgt_target_data_end_nowait_mapper, 9)
ENTRY(__tgt_target_data_update_mapper, 9)
ENTRY(__tgt_target_data_update_nowait_mapper, 9)
ENTRY(omp_target_alloc, 2)
ENTRY(omp_target_free, 2)
ENTRY(omp_target_memcpy, 7)
ENTRY(omp_target_memcpy_rect, 11)
ENTRY(omp_target_associate_ptr, 5)
ENTRY(omp_target_disassociate_ptr, 2)

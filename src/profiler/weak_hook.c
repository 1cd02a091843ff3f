/* A weak reference, not a weak definition: rustc would make a definition local to the library,
 * and the program's own would then be ignored without a word. */

struct offload_profiler_config_t;
typedef int (*factory_t)(struct offload_profiler_config_t *);

__attribute__((weak, visibility("default"))) int
offload_default_profiler(struct offload_profiler_config_t *config);

__attribute__((visibility("hidden"))) factory_t offload_weak_default_profiler(void) {
  return offload_default_profiler;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's own name */
__attribute__((weak, visibility("default"))) int __asan_address_is_poisoned(const volatile void *);

__attribute__((visibility("hidden"))) _Bool offload_weak_has_address_sanitizer(void) {
  return __asan_address_is_poisoned != 0;
}

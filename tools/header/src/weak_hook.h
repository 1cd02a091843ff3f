// The default profiler's factory, as in `offload_profiler_factory_t`. The library does not define
// it: a program may, and so does each library that is named in OFFLOAD_PROFILER. The loader must
// see the definition, so a library whose version script hides it uses the macro below.
__attribute__((visibility("default"))) int
offload_default_profiler(offload_profiler_config_t *config);

// At file scope: gives `factory`, which may be static, to `profiler_set_default` as its library or
// program is loaded. That works whatever is exported, under `dlopen` too.
#define OFFLOAD_DEFAULT_PROFILER(factory)                                                          \
  __attribute__((constructor)) static void offload_set_default_profiler_(void) {                   \
    (void)profiler_set_default(factory);                                                           \
  }                                                                                                \
  struct offload_profiler_config_t

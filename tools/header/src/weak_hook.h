// The default profiler's factory, as in `offload_profiler_factory_t`. The library does not define
// it: a program may, and so does each library that is named in OFFLOAD_PROFILER.
__attribute__((visibility("default"))) int
offload_default_profiler(offload_profiler_config_t *config);

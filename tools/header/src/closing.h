// What a backend's shared library defines, for `offload_backend_load` and `offload check --backend`.
__attribute__((visibility("default"))) const offload_backend_t *offload_backend_table(void);

#ifdef __cplusplus
}
#endif

#endif

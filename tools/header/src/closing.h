// What a backend's shared library defines, so that `offload check --backend` can try it.
__attribute__((visibility("default"))) const offload_backend_t *offload_backend_table(void);

#ifdef __cplusplus
}
#endif

#endif

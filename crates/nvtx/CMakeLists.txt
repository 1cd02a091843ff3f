# The library that NVTX opens, when NVTX_INJECTION64_PATH names it.

set(archive "${CMAKE_CURRENT_BINARY_DIR}/liboffload_nvtx.a")
offload_cargo("${archive}" liboffload_nvtx.a --package offload-nvtx --lib --crate-type staticlib)
offload_rust_module(offload_nvtx "${archive}" InitializeInjectionNvtx2)

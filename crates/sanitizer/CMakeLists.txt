# The worker of `offload run --sanitize`. The rest of this crate is a part of our OpenMP runtime,
# which looks for the worker beside itself.

set(folder offload/omptarget)
set(worker "${PROJECT_BINARY_DIR}/lib/${folder}/sanitizer-worker")

offload_cargo("${worker}" sanitizer-worker --package offload-sanitizer --bin sanitizer-worker
  -- -C panic=abort -C strip=debuginfo ${command_linking}
  "-Clink-arg=-Wl,--dynamic-list=${CMAKE_CURRENT_SOURCE_DIR}/worker.list")
add_custom_target(offload_sanitizer_worker ALL DEPENDS "${worker}")
install(PROGRAMS "${worker}" DESTINATION "${CMAKE_INSTALL_LIBDIR}/${folder}")

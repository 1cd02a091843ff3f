// An OMPT tool that behaves as real ones do. Each of its functions makes a static object at its
// first call, and no function may be called once any of those is destroyed. It prints what it
// hears.
//
//   TOOL_ENDS_ITSELF   if set, its initialiser registers an exit handler that finalises the tool

#include <omp-tools.h>

#include <cstdio>
#include <cstdlib>

namespace {

volatile bool is_destroyed, is_finalized;
ompt_finalize_tool_t finalize_tool;

struct Object {
  ~Object() { is_destroyed = true; }
};
const Object made_at_load;

template <int caller> void enter(const char *what) {
  static const Object made_at_first_call;
  std::printf("%s%s\n", is_destroyed || is_finalized ? "late " : "", what);
}
#define ENTER(what) enter<__LINE__>(what)

void lend(int, ompt_buffer_t **buffer, size_t *size) {
  ENTER("request");
  *buffer = std::malloc(*size = 100 * sizeof(ompt_record_ompt_t));
}

void read(int, ompt_buffer_t *buffer, size_t size, ompt_buffer_cursor_t, int) {
  for (size_t count = size / sizeof(ompt_record_ompt_t); count; count--)
    ENTER("record");
  std::free(buffer);
}

void on_initialize(int number, const char *, ompt_device_t *device, ompt_function_lookup_t lookup,
                   const char *) {
  ENTER(number ? "other device" : "device_initialize");
  if (const auto enable = reinterpret_cast<ompt_set_trace_ompt_t>(lookup("ompt_set_trace_ompt"))) {
    enable(device, 1, ompt_callback_target_submit);
    reinterpret_cast<ompt_start_trace_t>(lookup("ompt_start_trace"))(device, lend, read);
  }
}

void on_finalize(int number) { ENTER(number ? "other device" : "device_finalize"); }
void on_submit(ompt_id_t, ompt_id_t, unsigned) { ENTER("submit"); }
void on_map() { ENTER("map"); }
void on_unload() { ENTER("unload"); }

int initialize(ompt_function_lookup_t lookup, int, ompt_data_t *) {
  ENTER("initialize");
  const auto set = [&](ompt_callbacks_t event, auto *callback) {
    const auto function = reinterpret_cast<ompt_set_callback_t>(lookup("ompt_set_callback"));
    return function(event, reinterpret_cast<ompt_callback_t>(callback)) == ompt_set_always;
  };
  set(ompt_callback_device_initialize, on_initialize);
  set(ompt_callback_device_finalize, on_finalize);
  set(ompt_callback_target_submit, on_submit);
  std::printf("%s map\n", set(ompt_callback_target_map, on_map) ? "always" : "never");
  std::printf("%s unload\n", set(ompt_callback_device_unload, on_unload) ? "always" : "never");
  finalize_tool = reinterpret_cast<ompt_finalize_tool_t>(lookup("ompt_finalize_tool"));
  return !std::getenv("TOOL_ENDS_ITSELF") || std::atexit(finalize_tool) == 0;
}

// libomp calls this among its own destructors, unless the tool ends itself.
void finalize(ompt_data_t *) {
  is_finalized = true;
  std::puts("finalize");
}

} // namespace

extern "C" ompt_start_tool_result_t *ompt_start_tool(unsigned, const char *) {
  static ompt_start_tool_result_t tool = {initialize, finalize, {}};
  std::puts("start");
  return &tool;
}

extern "C" void end_tool() {
  finalize_tool();
  std::puts("returned");
}

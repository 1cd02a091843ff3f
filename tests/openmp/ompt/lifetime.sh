# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# A tool's start and end, however it was loaded: under `offload run`, and under `offload trace`.

# The command with which the launchers of TAU and HPCToolkit start a program.
# shellcheck disable=SC2016 # for the inner shell
launcher=(sh -c 'LD_PRELOAD=./mortal_tool.so:${LD_PRELOAD:-} exec "$@"' launcher)

build_mortal_tool() { build_tool mortal_tool.cpp -lstdc++ -U_GNU_SOURCE; }

# serve [NAME=VALUE...] COMMAND...   Runs it inside our command for the configuration's runtime.
serve() {
  local wrapper=(trace -q -o t.json)
  [[ $runtime != ours ]] || wrapper=(run -q --trace t.json)
  local settings=()
  while [[ $1 == *=* ]]; do settings+=("$1") && shift; done
  run_directly "${settings[@]}" offload "${wrapper[@]}" -- "$@"
}

# for_each_loading CHECK [NAME=VALUE...]   With $ends set, the program ends the tool itself.
for_each_loading() {
  local tool=${ends:+./mortal_tool.so}
  build_mortal_tool
  as=tool.o build_plain mortal_tool.cpp -c
  build lingers.c
  as=linked build lingers.c -Wl,--no-as-needed ./mortal_tool.so
  as=compiled_in build lingers.c tool.o -rdynamic -lstdc++
  serve "${@:2}" OMP_TOOL_LIBRARIES=./mortal_tool.so ./lingers ${tool:+"$tool"}
  "$1"
  serve "${@:2}" "${launcher[@]}" ./lingers ${tool:+"$tool"}
  "$1"
  serve "${@:2}" ./linked ${tool:+"$tool"}
  "$1"
  serve "${@:2}" ./compiled_in ${tool:+""}
  "$1"
}

heard() { lines '^(late .*|start|submit|record|device_finalize|finalize|returned)$' | xargs; }

ends_in_order() {
  same "start submit record device_finalize finalize" "$(heard)"
}

ends_in_order_and_the_trace_goes_on() {
  ends_in_order
  same 2 "$(summary '.processes[0].kernels' t.json)"
  same 0 "$(events t.json 'map(select(.cat == "mark")) | length')"
}

ends_before_the_call_returns() {
  same "start submit record device_finalize finalize returned" "$(heard)"
}

# ON: ours 19 22, stock 19 22
test_devices_end_before_the_tools_destructors() {
  for_each_loading ends_in_order_and_the_trace_goes_on
}

test_a_tool_that_ends_itself_at_exit() {
  for_each_loading ends_in_order TOOL_ENDS_ITSELF=1
}

test_a_tool_that_the_program_ends() {
  ends=1 for_each_loading ends_before_the_call_returns
}

test_a_launchers_tool_in_a_program_that_opens_openmp_later() {
  build_mortal_tool
  build_library library.c
  build_plain reopens.c -ldl
  serve "${launcher[@]}" ./reopens ./library.so
  expect 2 '^record$'
  expect 2 '^device_finalize$'
  expect 0 '^late '
  same 2 "$(summary '.processes[0].kernels' t.json)"
}

test_a_callback_comes_if_and_only_if_the_answer_was_always() {
  local count=0 answer=never
  [[ $runtime != ours ]] || count=1 answer=always
  build_mortal_tool
  build lingers.c
  serve OMP_TOOL_LIBRARIES=./mortal_tool.so ./lingers
  expect 2 "^$answer (map|unload)$"
  expect $count '^map$'
  expect $count '^unload$'
}

# ON: ours 22
test_a_tool_that_started_before_the_runtime_was_loaded() {
  build_mortal_tool
  build_library library.c
  cat >host.c <<'C'
#include <dlfcn.h>
int omp_get_max_threads(void);
void end_tool(void);
int main(void) {
  omp_get_max_threads();
  ((int (*)(void))dlsym(dlopen("./library.so", RTLD_NOW), "count_call"))();
  end_tool();
}
C
  cc host.c ./mortal_tool.so -L"$libraries" -lomp -ldl -o host
  run ./host
  same "start submit record finalize returned" "$(heard)"
  expect 2 '^never (map|unload)$'
  expect 0 '^(map|unload)$'
}

test_a_listed_tool_that_declines_is_asked_once() {
  cc -shared -fPIC -xc - -o declines.so <<<'int puts(const char *);
    void *ompt_start_tool(void) { puts("asked"); return 0; }'
  build lingers.c
  run OMP_TOOL_LIBRARIES=./declines.so ./lingers
  same asked "$(cat out)"
}

# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# An unchanged OpenMP program on stock libomptarget.

# ON: stock 18 19 20 22
test_an_openmp_program_is_traced() {
  build counted.c -g0
  same "results 1101 1130 1100 1100" \
    "$(offload trace -o t.json -- ./counted 2>err)"
  says '^ +3 .* in_a_loop, line [0-9]+$' err
  same '{"from_threads":4,"in_a_loop":3,"once":1,"without_waiting":4}' \
    "$(kernels t.json | jq -c 'with_entries(.key |= split(",")[0])')"
  same '[["to_device",12,48000],["to_host",12,48000]]' \
    "$(summary '.transfers | map([.direction, .count, .bytes])' t.json)"
  same '[12,0]' \
    "$(summary '.processes[0].devices[0].memory[0] | [.allocations, .never_freed_blocks]' t.json)"
}

test_the_users_own_tool_still_runs() {
  build_tool tracing_tool.c
  build counted.c -g0
  OMP_TOOL_LIBRARIES=./tracing_tool.so \
    offload trace --quiet -o t.json -- ./counted >out 2>&1
  same 12 "$(grep -c '^record kernel ' out)"
  same 12 "$(summary '.processes[0].kernels' t.json)"
}

# work FILE   What was done for which line and variable, and how often.
work() {
  events "$1" 'map(select(.cat | IN("kernel", "transfer", "alloc"))
    | [.cat, .args.bytes, (.args.file | split("/")[-1]), .args.line, .args.variable])
    | group_by(.) | map(.[0] + [length])'
}

test_with_the_tool_alone_no_kernel_gets_the_name_of_another() {
  build branches.c -fopenmp-offload-mandatory
  OMP_TOOL_LIBRARIES=$observer \
    OFFLOAD_TRACE=t.json ./branches
  same true "$(summary '.kernels | all(if .name | contains("line 12") then .count == 3
    elif .name | contains("line 15") then .count == 6 else .name | startswith("relax+") end)' t.json)"
  same 9 "$(summary '.processes[0].kernels' t.json)"
}

test_a_grid_that_is_not_known_is_left_out() {
  build ../kernels/teams.c
  offload trace -q -o t.json -- ./teams >/dev/null
  same 201 "$(summary '.processes[0].kernels' t.json)"
  same '[]' "$(events t.json 'map(select(.cat == "kernel").args.grid // empty | select(.[0] < 1 or .[0] > 1000))')"
}

test_a_preloaded_or_linked_tool_gets_device_tracing() {
  build_tool tracing_tool.c
  build counted.c -g0
  as=with_linked_tool build endings.c -Wl,--no-as-needed ./tracing_tool.so
  LD_PRELOAD=./tracing_tool.so offload trace -q -o t.json -- ./counted >out
  same 12,12 "$(grep -c '^record kernel ' out),$(summary '.processes[0].kernels' t.json)"
  offload trace -q -o t.json -- ./with_linked_tool >out
  same 1,1 "$(grep -c '^record kernel ' out),$(summary '.processes[0].kernels' t.json)"
}

test_nothing_was_recorded_names_the_real_cause() {
  build endings.c -g0
  same 134 "$(status offload trace -o t.json -- ./endings abort 2>err)"
  says 'SIGABRT.* before any record was written|did not exit' err
  offload trace -o absent/t.json -- ./endings 2>err
  says 'nothing was recorded: cannot write absent/t.json: No such file' err
  cc -fopenmp -xc - -o with_gcc <<<'int omp_get_max_threads(void); int main(void) { return !omp_get_max_threads(); }'
  offload trace -o t.json -- ./with_gcc 2>err
  says "nothing was recorded: .*/with_gcc uses gcc's libgomp" err
}

test_a_trace_that_ends_early_says_so_and_no_other_does() {
  build endings.c -g0
  offload trace -o t.json -- ./endings pause 2>err
  same 1 "$(events t.json 'map(select(.cat == "mark" and (.name | contains("hard pause")))) | length')"
  offload trace -o t.json -- ./endings 2>err
  same 0 "$(events t.json 'map(select(.cat == "mark")) | length')"
}

test_a_program_under_the_address_sanitizer_still_starts() {
  cc -fsanitize=address -xc - -o checked <<<'int main(void) { return 0; }'
  ASAN_OPTIONS=detect_leaks=0 offload trace -q -- ./checked 2>/dev/null
}

# libomptarget 18 gives tools no true address for a data construct, starts a program's own tool
# before ours, and crashes by itself when a library is opened again.
# ON: stock 19 20 22
test_regions_are_ranges_and_work_has_its_line_and_variable() {
  build branches.c -fopenmp-offload-mandatory
  offload trace -q -o t.json -- ./branches
  same '[3,6]' "$(summary '[.kernels[].count] | sort' t.json)"
  same '[["target",9],["target enter data",1],["target exit data",1],["target update",1]]' \
    "$(events t.json 'map(select(.cat == "range").name) | group_by(.) | map([.[0], length])')"
  same true "$(events t.json 'map(select(.cat == "kernel" or .cat == "transfer").args.range) | all')"
  same '[["kernel",null,"branches.c",12,null,3],["kernel",null,"branches.c",15,null,6]]' \
    "$(work t.json | jq -c 'map(select(.[0] == "kernel"))')"
  same '[[40,24,"halo[10:5]",1],[400,21,"halo",1],[800,12,"own->cells",6],[800,15,"own->cells",12]]' \
    "$(work t.json | jq -c 'map(select(.[0] == "transfer") | del(.[0, 2]))')"
}

test_a_tool_in_the_program_gets_device_tracing() {
  as=with_own_tool build endings.c -D_GNU_SOURCE "$tests/support/tracing_tool.c"
  offload trace -q -o t.json -- ./with_own_tool >out
  same 1,1 "$(grep -c '^record kernel ' out),$(summary '.processes[0].kernels' t.json)"
}

test_a_library_that_is_opened_locally_and_again_keeps_its_device() {
  build_plain reopens.c -ldl
  build_library library.c
  offload trace -q -o t.json -- ./reopens ./library.so >out
  same '[0,0]' "$(events t.json 'map(select(.cat == "kernel").args.device)')"
  same 4 "$(events t.json 'map(select(.name == "open device")) | length')"
}

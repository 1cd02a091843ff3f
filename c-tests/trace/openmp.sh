# shellcheck shell=bash
# An unchanged OpenMP program on stock libomptarget. OPENMP_PROGRAMS is the folder that has it.

test_an_openmp_program_is_traced() {
  same "results 1101 1130 1100 1100" \
    "$(offload trace -o t.json -- "${OPENMP_PROGRAMS:?}/counted" 2>err)"
  says '^ +3 .* in_a_loop, line [0-9]+ ' err
  same '{"from_threads":4,"in_a_loop":3,"once":1,"without_waiting":4}' \
    "$(kernels t.json | jq -c 'with_entries(.key |= split(",")[0])')"
  same '[["to_device",12,48000],["to_host",12,48000]]' \
    "$(summary '.transfers | map([.direction, .count, .bytes])' t.json)"
  same '[12,0]' \
    "$(summary '.processes[0].devices[0].memory[0] | [.allocations, .never_freed_blocks]' t.json)"
}

test_the_users_own_tool_still_runs() {
  OMP_TOOL_LIBRARIES=$OPENMP_PROGRAMS/tracing_tool.so \
    offload trace --quiet -o t.json -- "$OPENMP_PROGRAMS/counted" >out 2>&1
  same 12 "$(grep -c '^record kernel ' out)"
  same 12 "$(summary '.processes[0].kernels' t.json)"
}

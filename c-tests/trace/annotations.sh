# shellcheck shell=bash disable=SC2016 # the variables in single quotes are jq's
# Ranges, marks, locations and names, from a program that uses NVIDIA's own NVTX header.

test_nvtx_ranges_nest_and_hold_the_work_that_was_asked_for_in_them() {
  same ' 0 0 1 1 0 0 -1' "$(offload trace -q -o t.json -- annotated)"
  local named='(map(select(.cat == "range") | {"\(.args.id)": .name}) | add) as $ranges'
  same '[["step","library: größe"],["library: größe","solve"],["solve",null],["whole",null]]' \
    "$(events t.json "$named"' | map(select(.cat == "range") | [.name, $ranges["\(.args.range)"]])')"
  same '[["converged","library: größe"],["mark",null]]' \
    "$(events t.json "$named"' | map(select(.cat == "mark") | [.name, $ranges["\(.args.range)"]])')"
  same '[["step","solver.c",12,"step()","u\"","device"]]' "$(events t.json "$named"'
    | map(select(.cat == "transfer").args | [$ranges["\(.range)"], .file, .line, .function, .variable, .timing])')"
  same 1 "$(summary '.transfers[0].count' t.json)"
}

test_a_stream_that_a_host_function_holds_shows_that_under_its_name() {
  offload trace -q -o t.json -- annotated >/dev/null
  same '[true,true]' "$(events t.json '(map(select(.name == "thread_name") | {"\(.tid)": .args.name}) | add) as $rows
    | map(select(.cat == "host_function"))[0] | [.dur >= 30000, ($rows["\(.tid)"] | contains(": halo"))]')"
  same '[2,1]' "$(events t.json 'map(select(.cat == "wait" or .cat == "event").args.event) | [length, (unique | length)]')"
}

test_the_users_own_nvtx_tool_is_left_alone() {
  same /mine.so "$(NVTX_INJECTION64_PATH=/mine.so offload trace -q -- printenv NVTX_INJECTION64_PATH 2>/dev/null)"
}

test_domains_that_do_not_nest_leave_no_range_open() {
  INTERLEAVE=1 offload trace -q -o t.json -- annotated >/dev/null
  same null "$(events t.json 'map(select(.cat == "mark"))[-1].args.range')"
}

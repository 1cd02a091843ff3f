# shellcheck shell=bash
# The recorder, under OFFLOAD_TRACE alone.

test_the_file_has_tracks_arrows_and_counters() {
  same "the other profiler saw 3 kernels" "$(OFFLOAD_TRACE=t.json workload schedule 2>&1)"
  same '["offload-trace",1]' "$(jq -c '.otherData | [.format, .version]' t.json)"
  # shellcheck disable=SC2016 # jq's variables
  same '["device 0 stream 1 (made-up device)","device 0 stream 2 (made-up device)"]' \
    "$(events t.json '(map(select(.name == "thread_name") | {"\(.tid)": .args.name}) | add) as $names
      | map(select(.cat == "kernel") | $names["\(.tid)"]) | unique')"
  same '[["saxpy(int, float, float*)",10],["saxpy(int, float, float*)",30],["reduce",20]]' \
    "$(events t.json 'map(select(.cat == "kernel") | [.name, .dur + 0])')"
  same '[["to_device",4000],["to_host",4000]]' \
    "$(events t.json 'map(select(.cat == "transfer").args | [.direction, .bytes])')"
  same '[4000,5000,512,0,1000]' "$(events t.json 'map(select(.cat == "memory").args.bytes)')"
  same "$(events t.json 'map(select(.cat == "kernel") | [.tid, .ts])')" \
    "$(events t.json 'map(select(.ph == "f") | [.tid, .ts])')"
  same '[[1,"s"],[1,"f"],[2,"s"],[2,"f"],[3,"s"],[3,"f"]]' \
    "$(events t.json 'map(select(.id) | [.id, .ph])')"
  same '[64000,5000,1000]' "$(summary '.processes[0].devices[0]
    | [.busy_ns, .memory[0].peak_bytes, .memory[0].never_freed_bytes]' t.json)"
}

test_a_program_on_the_host_backend() {
  OFFLOAD_BACKENDS=host OFFLOAD_TRACE=t.json saxpy "${saxpy_binary:?}" >out
  says ' 32 kernels ' out
  same '{"saxpy":32}' "$(kernels t.json)"
  same '[["to_device",16777216],["to_host",8388608]]' \
    "$(summary '.transfers | map([.direction, .bytes])' t.json)"
  same '[64,0]' \
    "$(summary '.processes[0].devices[0].memory[0] | [.allocations, .never_freed_blocks]' t.json)"
  same 64 "$(events t.json 'map(select(.cat == "pool")) | length')"
  same 4 "$(events t.json 'map(select(.ph == "s").tid) | unique | length')"
}

test_odd_names_leave_it_valid() {
  OFFLOAD_TRACE=t.json workload odd-names
  iconv -f UTF-8 -t UTF-8 t.json >/dev/null
  same '["say \"hi\" \\","line\nbreak\u001b[2J","bad \\xff\\xc3","größe"]' \
    "$(events t.json 'map(select(.cat == "kernel").name)')"
}

# OFFLOAD_TEST_SPANS=10000000 is the full size, which writes over 4 GB.
test_spans_from_8_threads_all_arrive_in_bounded_memory() {
  local spans=${OFFLOAD_TEST_SPANS:-1000000} without with
  without=$(workload flood 8 $((spans / 8)))
  with=$(OFFLOAD_TRACE=t.json workload flood 8 $((spans / 8)))
  ((with - without < 32 * 1024)) || fail "the recorder took $((with - without)) KiB"
  # The report gets less address space than the file has bytes.
  same "{\"flood\":$spans}" "$(ulimit -v $((100 * 1024)) && kernels t.json)"
}

test_dropped_spans_are_counted() {
  OFFLOAD_TRACE=t.json OFFLOAD_TRACE_BUFFER=64K OFFLOAD_TRACE_DROP=1 workload flood 8 50000
  same '[400000,true]' "$(summary '.processes[0] | [.kernels + .dropped, .dropped > 0]' t.json)"
  says 'records dropped' <(offload report t.json)
}

# With one chunk of room, a thread that closes a chunk must wait until the writer has read it.
test_a_wait_for_the_writer_is_in_the_trace() {
  OFFLOAD_TRACE=t.json OFFLOAD_TRACE_BUFFER=64K workload flood 1 10000
  same true "$(events t.json 'any(.cat == "stall" and .dur > 0)')"
}

test_threads_that_end_early_lose_nothing() {
  OFFLOAD_TRACE=t.json OFFLOAD_TRACE_BUFFER=64K workload flood 200 3
  same '{"flood":600}' "$(kernels t.json)"
  OFFLOAD_TRACE=t.json workload end-main-thread
  same '{"main":100}' "$(kernels t.json)"
}

test_exit_handlers_destructors_and_live_threads_lose_nothing() {
  OFFLOAD_TRACE=t.json workload late
  same '{"destructor":100,"exit handler":100,"idle thread":100}' "$(kernels t.json)"
  same 300 "$(events t.json 'map(select(.cat == "kernel")) | length')"
}

test_the_file_opens_after_a_kill_or_a_crash() {
  local signal
  ulimit -c 0
  for signal in 9 11; do
    same $((128 + signal)) "$(OFFLOAD_TRACE=t.json status workload die $signal)"
    same 100 "$(events t.json 'map(select(.cat == "kernel")) | length')"
    same false "$(summary '.processes[0].exited' t.json)"
  done
}

test_the_file_opens_after_a_kill_in_mid_write() {
  OFFLOAD_TRACE=t.json workload flood 2 100000000 &
  until [[ -n $(find . -name t.json -size +4M) ]]; do sleep 0.01; done
  kill -9 $!
  wait
  same true "$(summary '.kernels[0].count > 1000' t.json)"
}

test_a_bad_path_gives_one_message() {
  local case
  mkfifo pipe
  for case in "absent/t.json:No such file" "/dev/full:No space left" ".:Is a directory" \
    "pipe:it is a pipe"; do
    same "the other profiler saw 3 kernels" "$(OFFLOAD_TRACE=${case%:*} workload schedule 2>err)"
    says "^offload: OFFLOAD_TRACE: cannot write ${case%:*}: ${case#*:}" err
    same 1 "$(wc -l <err)"
  done
}

test_running_out_of_room_gives_one_message_and_a_whole_file() {
  (ulimit -f 1000 && OFFLOAD_TRACE=t.json workload flood 4 100000 2>err)
  says 'cannot write t.json: File too large.*the trace ends here' err
  same 1 "$(wc -l <err)"
  same true "$(events t.json 'length > 1000')"
}

test_children_never_write_over_their_parent() {
  # The pipe stays open until the last child has ended.
  OFFLOAD_TRACE=t.json workload family | cat
  same '{"parent":200}' "$(kernels t.json)"
  same '{"executed":100,"forked":100}' "$(kernels t.*.json)"
}

test_it_replaces_an_earlier_trace_and_nothing_else() {
  OFFLOAD_TRACE=t.json workload late
  OFFLOAD_TRACE=t.json workload child
  same t.json "$(ls)"
  same '{"executed":100}' "$(kernels t.json)"
  echo precious >notes.txt
  OFFLOAD_TRACE=notes.txt workload child 2>err
  says 'notes.txt is there already and is no trace; writing notes.[0-9]+.txt' err
  same precious "$(cat notes.txt)"
}

test_llvms_switch_of_the_same_name_makes_no_file() {
  OFFLOAD_TRACE=1 workload child 2>&1 | cat
  OFFLOAD_TRACE=off workload child
  same '' "$(ls)"
}

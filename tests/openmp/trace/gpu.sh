# shellcheck shell=bash disable=SC2016,SC2154 # jq's variables, and the runner's
# Device times beneath LLVM's own CUDA plugin. The driver is simulated.

build gpu.c -gline-tables-only
export SIM_LENIENT=1 SIM_KERNELS=$simulator/libstand_ins.so

# The launches and copies that the driver saw. Those of 8 and 16 bytes hold addresses.
driver_log() { sed -E 's/(size=(8|16)) hash=.*/\1/' "$1"; }

# ON: stock 19 22 cuda
test_kernels_and_copies_have_the_devices_times_and_the_driver_sees_the_same_work() {
  SIM_LOG=plain.log ./gpu
  SIM_LOG=traced.log offload trace -o t.json -- ./gpu 2>err
  diff <(driver_log plain.log) <(driver_log traced.log)
  same "$(sed -nE 's/^launch __omp_offloading\S+ grid=(\S+) block=(\S+) .*/[[\1],[\2]]/p' plain.log)" \
    "$(events t.json '.[] | select(.cat == "kernel").args | [.grid, .block]')"
  same '[[7,"device"]]' "$(events t.json 'map(select(.cat == "kernel" and .args.stream > 0
    and .args.line > 0 and .args.range).args.timing) | group_by(.) | map([length, .[0]])')"
  same '["device"]' "$(events t.json 'map(select(.cat == "transfer").args
    | select(.direction != "peer").timing) | unique')"
  same '["Simulated NVIDIA GPU 0","Simulated NVIDIA GPU 1"]' \
    "$(events t.json 'map(select(.name == "open device").args.name) | sort')"
  same 0 "$(events t.json 'map(select(.cat == "mark")) | length')"
}

test_the_times_are_those_of_the_work_and_not_of_queueing_it() {
  SIM_KERNEL_US=20000 offload trace -q -o t.json -- ./gpu
  same true "$(events t.json 'map(select(.cat == "kernel").dur >= 19900) | length == 7 and all')"
}

test_an_ompt_tools_buffers_get_them() {
  build_tool tracing_tool.c
  SIM_KERNEL_US=20000 OMP_TOOL_LIBRARIES=./tracing_tool.so \
    offload trace -q -o t.json -- ./gpu >out
  same 7 "$(sed -n 's/^record kernel .*span=//p' out | awk -F- '$2 - $1 >= 19900000' | wc -l)"
}

test_a_refused_copy_ends_the_program_as_it_would_have() {
  export SIM_FAIL_FUNCTION=cuMemcpyDtoHAsync_v2
  same "$(status ./gpu 2>plain)" \
    "$(status offload trace -q -- ./gpu 2>traced)"
  says 'cuMemcpyDtoHAsync.*SIMULATED' plain
  diff <(sed 's/0x[0-9a-f]*//g' plain) <(grep -v '^offload: ' traced | sed 's/0x[0-9a-f]*//g')
}

test_where_times_are_the_hosts_the_summary_says_so_first() {
  OFFLOAD_BACKENDS=host offload trace -o t.json -- ./gpu 2>err
  same '["host"]' "$(events t.json 'map(select(.cat == "kernel").args.timing) | unique')"
  same true "$(events t.json 'map(select(.cat == "mark").name | contains("offload run")) | length > 0 and all')"
}

test_a_program_that_opens_the_driver_itself_is_unharmed() {
  offload trace -q -o t.json -- offload check --device 0 --only copies >out 2>&1
  says ' 0 failed' out
  offload trace -q -o t.json -- env CUBIN="$build/c-tests/saxpy.cubin" "$build/c-tests/test_foreign_client" >out 2>err
  says '^ok ' out
}

test_queued_copies_are_hashed_both_ways() {
  offload trace -q --hash -o t.json -- ./gpu
  same '[["to_device",true],["to_host",true]]' "$(events t.json 'map(select(.cat == "transfer").args
    | select(.direction | IN("to_device", "to_host")) | [.direction, has("hash")]) | unique')"
}

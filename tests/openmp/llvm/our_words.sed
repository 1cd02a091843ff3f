# Puts our runtime's words into the CHECK lines of LLVM's tests. Their exit statuses, the programs'
# own output, and the addresses and sizes in the errors are still judged.

s/(CHECK-NOT:) (Lib)?omptarget/\1 offload:/

# LLVM has two messages for a section that is partly present, and we have one.
/CHECK: omptarget message: explicit extension .*LARGE_ADDR/ {
  N
  s/CHECK: .*/CHECK: offload: error: {{.*}}([[#LARGE_BYTES]] bytes at 0x[[#LARGE_ADDR]]) must be present, but only a part of it is: {{.*}}([[#SMALL_BYTES]] bytes at 0x[[#SMALL_ADDR]])/
}
s/omptarget message: explicit extension .*/offload: error: {{.*}}(8 bytes at {{.*}}) overlaps a mapping, and does not lie within it: {{.*}}(8 bytes at/
s/omptarget message: device mapping required .* 0x\{\{0\*\}\}(\S+) \((\S+) bytes\)/offload: error: {{.*}}(\2 bytes at 0x\1) must be present, but/
s/omptarget error: Trying to disassociate .*/offload: omp_target_disassociate_ptr:/
s/non-zero hold reference count/ompx_hold keeps the mapping/
s/omptarget fatal error 2: .*reverse_offload.*/offload: error: {{.*}}only some parts of the program have `requires reverse_offload`/

# LLVM follows an error with a line for each caller.
/CHECK: omptarget (error: Call to|error: Failed to process|fatal error 1)/d

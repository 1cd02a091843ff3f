/* Its image has the symbols that a call of LLVM's GPU libc leaves. No package has that library. */

// ON: ours 22 hip
// RUN: build
// RUN: run_to_failure ./libc_user
// RUN: expect 1 "GPU libc.*LLVM's runtime"

#pragma omp begin declare target
__attribute__((used)) int __llvm_rpc_client[2];
__attribute__((used, noinline)) int open_port(void) __asm__("_ZN18__llvm_libc_22_1_03rpc4openEv");
int open_port(void) { return ++__llvm_rpc_client[0]; }
#pragma omp end declare target

int main(void) {
#pragma omp target
  open_port();
  return 0;
}

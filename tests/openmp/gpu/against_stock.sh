# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# On the simulated NVIDIA driver, we get the results and make the launches of LLVM's runtime, and no more copies.

# An argument that is a function's address differs by run.
launches() { lines '^launch ' driver.log | sed -E 's/0x7[0-9a-f]{11}/function/' | sort; }

# compare [NAME=VALUE...] PROGRAM
compare() {
  local stock_launches stock_copies
  runtime=stock run_profiled SIM_LENIENT=1 "$@"
  expect 0 '^profiler '
  stock_launches=$(launches) stock_copies=$(grep -c '^copy ' driver.log)
  run "$@"
  expect_same "the launches" "$stock_launches" "$(launches)"
  (($(grep -c '^copy ' driver.log) <= stock_copies)) || fail "we make more copies"
}

# ON: ours 19 20 22 cuda
test_each_way_to_pick_a_geometry() {
  build gpu.c
  compare ./gpu
  compare OMP_NUM_TEAMS=5 OMP_TEAMS_THREAD_LIMIT=64 ./gpu
}

test_each_kind_of_kernel() {
  build kernels.c
  compare ./kernels
}

test_generated_programs_give_the_same_results() {
  build ../mapping/generated.c
  runtime=stock run SIM_LENIENT=1 SIM_DELAY_US=20 ./generated 21 40
  expect 20 '^seed '
  mv out expected
  run SIM_DELAY_US=20 ./generated 21 40
  diff expected out
}

# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# The kit of scripts/gpu.sh, as it would be copied to a machine with no compiler on PATH.

# shellcheck source=scripts/lib/gpu_kit.sh
source "$root/scripts/lib/gpu_kit.sh"

# The times mean nothing here, so few regions will do.
for_the_simulator() { with_device_code "${@:1:3}" -DREGIONS=20 "${@:4}"; }

# ON: ours 22 cuda
test_it_passes_on_both_simulated_drivers_and_fails_with_no_gpu() {
  unset SIM_LOG
  mkdir -p "$compiled"
  LD_LIBRARY_PATH='' around_compiler=for_the_simulator prepare_kit "$PWD/kit" sm_80 gfx90a
  (($(du -sm kit | cut -f1) < 60)) || fail "it has 60 MB or more"
  mv kit "kit elsewhere"
  mkdir tools
  for tool in bash cut dirname env getconf grep head mkdir mktemp rm sed tail tar tee timeout uname xz; do
    ln -s "$(command -v "$tool")" tools
  done
  export LD_LIBRARY_PATH=$simulator/cuda13:$simulator/hip6

  PATH=$PWD/tools SIM_DELAY_US=0 SIM_LENIENT=1 SIM_KERNELS=$simulator/libstand_ins.so \
    "kit elsewhere/run.sh" out
  expect 1 SIMULATED
  # LLVM's runtime reaches AMD's GPUs through HSA, which is not simulated. And no GPU here
  # reaches pageable memory.
  expect 1 '^36 passed, 0 failed, 3 skipped'
  expect 5 '^[a-z].* [0-9.]+ +[0-9.]+$'

  same 1 "$(SIM_INIT_CODE=100 status "kit elsewhere/run.sh" out)"
  expect 1 '^FAILED +no GPU was found'
  rm -r "kit elsewhere"
}

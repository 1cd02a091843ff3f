# shellcheck shell=bash disable=SC2034 # the tests use the variables
# Sets up one test, in an empty folder of its own. Arguments: RUNTIME COMPILER DEVICE.
# $0 is the test's file.

set -Eeuo pipefail
shopt -s inherit_errexit
runtime=$1 compiler=$2 device=$3
tests=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# shellcheck source=scripts/lib/common.sh
source "$tests/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/gpu_programs.sh
source "$root/scripts/lib/gpu_programs.sh"
# shellcheck source=tests/openmp/runner/building.sh
source "$tests/runner/building.sh"
# shellcheck source=tests/openmp/runner/device_code.sh
source "$tests/runner/device_code.sh"
# shellcheck source=tests/openmp/runner/checks.sh
source "$tests/runner/checks.sh"

trap '((BASH_SUBSHELL)) || fail "status $? from: $BASH_COMMAND"' ERR
ulimit -c 0

prefix=$build/prefix simulator=$build/c-tests/simulator
our_runtime=$prefix/lib/offload/omptarget observer=$prefix/lib/liboffload_ompt.so
[[ -x $prefix/bin/offload ]] || fail "the project is not installed in $prefix"
need "clang $compiler" need_compiler "$compiler"
libraries=$(openmp_libraries "$compiler")
export PATH=$prefix/bin:$PATH LD_LIBRARY_PATH=$libraries
# Without this, a region that no device takes runs on the host and gives the right answer.
export OMP_TARGET_OFFLOAD=mandatory

if [[ $runtime == plugin && $compiler == 19 ]]; then
  name_libomptargets -O0
  need "libomptarget 19 with our plugins, which the suite builds" test -d "$stock_libomptarget"
  LD_LIBRARY_PATH=$our_libomptarget:$LD_LIBRARY_PATH
elif [[ $runtime == plugin ]]; then
  LD_LIBRARY_PATH=$build/examples-c:$LD_LIBRARY_PATH
fi

if [[ $device != host ]]; then
  need "compilers for GPUs" need_gpu_compilers
  [[ $device == cuda ]] && front=cuda13 || front=hip6
  need "the simulated driver $front" test -d "$simulator/$front"
  LD_LIBRARY_PATH=$simulator/$front:$LD_LIBRARY_PATH
  export SIM_DEVICE_CODE=$compiled SIM_LOG=$PWD/driver.log
fi

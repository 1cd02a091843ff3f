#!/usr/bin/env bash
# The example backend for OpenCL, on PoCL. Then that and the other example are broken, one fault at
# a time, and `offload check` must judge each rightly.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
cd "$root"

install_packages pocl-opencl-icd ocl-icd-opencl-dev jq || { skip "OpenCL: no PoCL" && exit; }
build_project -DOFFLOAD_EXAMPLES=ON
offload=$build/bin/offload examples=$build/examples-c scratch=$build/opencl
mkdir -p "$scratch"
# Two devices of PoCL's, whatever else is installed.
export OCL_ICD_VENDORS=pocl.icd POCL_DEVICES="pthread pthread" POCL_CACHE_DIR=$scratch/kernels

# rows VERDICT   The names of the checks with that verdict, in the output of `offload check`.
rows() { sed -nE "s/^ *(.*[^ ])  +$1( .*)?\$/\1/p" | sort -u; }

report=$(OFFLOAD_BACKENDS=opencl,host "$offload" check --backend "$examples/libexample_opencl.so") ||
  { echo "$report" && exit 1; }
say "PoCL and the host: ${report##*$'\n'}"
[[ $(grep -c '^device .*(opencl)$' <<<"$report") == 2 ]]
diff - <(rows SKIPPED <<<"$report") <<END
each module has its own globals
the program's own memory can be pinned
END

export OFFLOAD_BACKEND_LIBRARIES=$examples/libexample_opencl.so
grep -F 'no OpenCL platform' <(OCL_ICD_VENDORS=/nowhere "$offload" devices) >/dev/null

# A trace of a program that knows nothing of OpenCL. Every core is kept busy meanwhile, which makes
# for poor anchors, and yet no span may lose its length.
cat >"$scratch/saxpy.cl" <<'END'
kernel void saxpy(unsigned length, float a, global const float *x, global float *y) {
  if (get_global_id(0) < length)
    y[get_global_id(0)] += a * x[get_global_id(0)];
}
END
"$offload" pack -o "$scratch/saxpy.bin" --image "file=$scratch/saxpy.cl,triple=spir64-unknown-unknown-opencl"
hogs=()
trap 'kill "${hogs[@]}"' EXIT
for _ in $(seq "$(nproc)"); do
  sha1sum /dev/zero &
  hogs+=($!)
done
for _ in 1 2 3; do
  OFFLOAD_BACKENDS=opencl quietly "$offload" trace -o "$scratch/trace.json" -- "$examples/saxpy" "$scratch/saxpy.bin"
  spans=$(jq -c '[.traceEvents[] | select(.cat == "kernel" or .cat == "transfer")]
    | [length, (map(select(.args.timing == "device" and .dur > 0)) | length)]' "$scratch/trace.json")
  [[ $spans == '[128,128]' ]] || { say "spans, and those with a time from PoCL: $spans" && exit 1; }
done
kill "${hogs[@]}"
trap - EXIT
unset OFFLOAD_BACKEND_LIBRARIES

cc -Wall -Wextra -Werror -shared -fPIC -Iinclude c-tests/check/broken_backend.c \
  -o "$scratch/broken.so" -ldl

# check_broken FAULT BACKEND OPTION...
check_broken() {
  FAULT=$1 SOUND_BACKEND=$examples/libexample_${2/example/backend}.so \
    OFFLOAD_BACKENDS=broken,host LIBOMPTARGET_NUM_INITIAL_STREAMS=4 \
    "$offload" check --backend "$scratch/broken.so" "${@:3}"
}

verdicts() { grep -E '^[a-z]' c-tests/check/verdicts.txt; }
failures=0
while read -r fault backend verdict name; do
  status=0
  output=$(check_broken "$fault" "$backend" --device 1 --only "$name") || status=$?
  wanted_status=$([[ $verdict == FAILED ]] && echo 1 || echo 0)
  if [[ $(rows "$verdict" <<<"$output") != "$name" || $status != "$wanted_status" ]]; then
    say "with the fault $fault, \"$name\" is not $verdict (status $status): $output"
    failures=$((failures + 1))
  fi
done < <(verdicts)
say "$(verdicts | wc -l) verdicts on broken backends, $failures wrong"
((failures == 0))

# Every check has been seen to fail, and with no fault the wrapper changes nothing.
diff <(rows ok <<<"$report") <(verdicts | sed -nE 's/.* FAILED +//p' | sort -u)
quietly check_broken none opencl --device 1

quietly check_broken no_device example --only fills
for fault in no_device no_times; do
  status=0
  output=$(check_broken $fault example --strict --only timed) || status=$?
  [[ $status == 1 && $output == *', 0 failed, 1 skipped' ]] ||
    { say "--strict let $fault pass: $output" && exit 1; }
done

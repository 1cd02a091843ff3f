#!/usr/bin/env bash
# The run.sh of a kit from scripts/gpu.sh. It tries this machine's GPUs, within 8 minutes. It
# unpacks 200 MB under TMPDIR, and removes them again.
# Usage: run.sh [REPORT]   The default is gpu-report.txt. The status is 0 if no step failed.
set -uo pipefail

packed=$(cd "$(dirname "$0")" && pwd) report=${1:-gpu-report.txt}
scratch=$(mktemp -d) && : >"$report" || exit
trap 'rm -rf "$scratch"' EXIT
kit=$scratch/kit offload=$scratch/kit/bin/offload
mkdir "$kit" && tar -C "$kit" -xJf "$packed/offload.tar.xz" || exit
ulimit -c 0
export OMP_TARGET_OFFLOAD=mandatory LD_LIBRARY_PATH=$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
with_llvm=(env "LD_LIBRARY_PATH=$packed/llvm:$scratch/llvm:$LD_LIBRARY_PATH")
passed=0 failed=0 skipped=0
TIME_LIMIT=450 STEP_LIMIT=60

note() { printf '%s\n' "$*" | tee -a "$report"; }
skip() { note "SKIPPED  $*" && skipped=$((skipped + 1)); }

fail() {
  note "FAILED   $*"
  [[ -z $output ]] || note "$(tail -n 8 <<<"$output" | cut -c1-200 | sed 's/^/           /')"
  failed=$((failed + 1))
}

# attempt COMMAND...   Sets $output. A kernel that hangs costs only its own step.
attempt() {
  local left=$((TIME_LIMIT - SECONDS))
  output="there was no time left for it"
  ((left > 0)) || return 124
  output=$(timeout -k 5 $((left < STEP_LIMIT ? left : STEP_LIMIT)) "$@" 2>&1)
}

# step TITLE PATTERN COMMAND...   It must succeed, and print that.
step() {
  if ! attempt "${@:3}"; then
    fail "$1"
  elif ! grep -qE "$2" <<<"$output"; then
    fail "$1: its output lacks \"$2\""
  else
    note "passed   $1" && passed=$((passed + 1))
  fi
}

# traced_step TITLE COMMAND...   Kernels must have the device's own times in the trace that it writes.
traced_step() {
  rm -f "$scratch/trace.json"
  # shellcheck disable=SC2016 # the inner shell expands these
  step "$1" '^[1-9][0-9]* kernels with device times' bash -c \
    '"$@" && echo "$(grep teams_reduce "$0" | grep -c "\"timing\": *\"device\"") kernels with device times"' \
    "$scratch/trace.json" "${@:2}"
}

unpack_llvm() {
  local package
  mkdir "$scratch/llvm" 2>/dev/null || return 0
  for package in "$packed"/llvm/*.tar.xz; do
    tar -C "$scratch/llvm" -xJf "$package" --wildcards '*-linux-gnu/lib*.so*' --transform 's|.*/||' 2>/dev/null &
  done
  wait
}

try_unified_memory() {
  local command=("$offload" run -- "$kit/programs/unified-22-$backend")
  if ! attempt "${command[@]}" && [[ $output == *"requires unified_shared_memory"* ]]; then
    skip "offload run: unified memory: this GPU does not reach pageable memory, and the program is told so"
  else
    step "offload run: unified memory" '' "${command[@]}"
  fi
}

try_gpu_libc() {
  local version program
  for version in 19 22; do
    program=(env LIBOMPTARGET_HEAP_SIZE=16M "$offload" run -- "$kit/programs/libc-$version-$backend")
    step "offload run: the GPU libc, clang $version" '^destructed$' "${program[@]}"
    # shellcheck disable=SC2016 # the inner shell expands these
    step "offload run: exit from a kernel, clang $version" '^last words$' bash -c '"$@"; (($? == 42))' - "${program[@]}" exit
  done
}

try_our_runtime() {
  local kernels=() program expected
  [[ $backend != hip ]] || kernels=(--kernels "$kit/programs/check-hip")
  step "offload check" . "$offload" check "${kernels[@]}"
  for program in {kernels,mapping,small_teams}-{19,22} {routines,threads,trips}-22; do
    step "offload run: ${program%-*}, clang ${program#*-}" '' "$offload" run -- "$kit/programs/$program-$backend"
  done
  step "offload run: UIDs, interop and pinned memory" '^device 0 is ' "$offload" run -- "$kit/programs/identity-22-$backend"
  note "$(sed -n 's/^device /           &/p' <<<"$output")"
  [[ $backend != cuda ]] || step "offload run: CUDA's printf" '^lane 69 ' "$offload" run -- "$kit/programs/printing-22-cuda"
  try_unified_memory
  attempt env OFFLOAD_BACKENDS=host "$offload" run -- "$kit/programs/generated-22-host" 1 20
  expected=$(grep '^seed 20: ' <<<"$output")
  step "offload run: generated programs agree with the host's" "^${expected:-no result from the host}$" \
    "$offload" run -- "$kit/programs/generated-22-$backend" 1 20
  traced_step "offload run --trace" "$offload" run -q --trace "$scratch/trace.json" -- \
    "$kit/programs/kernels-22-$backend"
}

try_llvms_runtime() {
  local program=$kit/programs/kernels-22-$backend
  local trace=("${with_llvm[@]}" "$offload" trace -o "$scratch/trace.json" -- "$program")
  unpack_llvm
  attempt "${with_llvm[@]}" "$program" && has_peer=1 || has_peer=''
  if [[ -z $has_peer ]]; then
    skip "offload trace, and the peer's times: LLVM's own runtime fails here: $(head -n 1 <<<"$output" | cut -c1-120)"
  elif [[ $backend == cuda ]]; then
    traced_step "offload trace" "${trace[@]}"
  else
    step "offload trace" teams_reduce "${trace[@]}"
  fi
}

time_regions() {
  local row program=$kit/programs/runtime-22-$backend ours theirs
  note "$(printf '\n%-42s %10s %10s' "ns for a region" ours "LLVM 22")"
  for row in "empty:empty" "arrays:three arrays of 1 KiB" "present:the same, already present" \
    "mebibyte:three arrays of 1 MiB" "nowait:a chain of nowait regions"; do
    attempt "$offload" run -- "$program" "${row%%:*}" || { fail "timing ${row#*:}" && continue; }
    ours=$output theirs=-
    [[ -z $has_peer ]] || ! attempt "${with_llvm[@]}" "$program" "${row%%:*}" || theirs=$output
    note "$(printf '%-42s %10s %10s' "${row#*:}" "$ours" "$theirs")"
  done
}

note "$("$offload" --version) ($(<"$kit/revision")), $(uname -srm), $(getconf GNU_LIBC_VERSION)"
[[ ! -r /proc/driver/nvidia/version ]] || note "$(head -n 1 /proc/driver/nvidia/version)"
[[ ! -r /opt/rocm/.info/version ]] || note "ROCm $(</opt/rocm/.info/version)"
attempt env OFFLOAD_BACKENDS=cuda,hip "$offload" devices
devices=$output
note "$(grep -v '^host: ' <<<"$devices")"
if [[ $devices == *Simulated* ]]; then
  note "THE DRIVER IS SIMULATED. This report says nothing of any hardware."
fi

for backend in cuda hip; do
  grep -qE "^ +[0-9]+ +$backend " <<<"$devices" || continue
  note "$(printf '\n%s' "$backend")"
  output=''
  [[ -e $kit/programs/kernels-22-$backend ]] || { fail "the kit was not prepared for these GPUs" && continue; }
  export OFFLOAD_BACKENDS=$backend
  try_our_runtime
  try_gpu_libc
  try_llvms_runtime
  time_regions
done

output=''
((passed + failed != 0)) || fail "no GPU was found"
note "$(printf '\n%d passed, %d failed, %d skipped, in %d s' "$passed" "$failed" "$skipped" "$SECONDS")"
echo "The report is in $report." >&2
((failed == 0))

#!/usr/bin/env bash
# Tries the library and the OpenMP runtime on real GPUs, and writes one report to attach to a bug.
#
# Usage: scripts/gpu.sh [REPORT]                      on the machine with the GPUs
#        scripts/gpu.sh --prepare KIT [PROCESSOR...]  on any other, such as sm_90 or gfx942
#
# KIT becomes a folder of under 60 MB. Copy it over and run KIT/run.sh [REPORT], which needs no
# network or compiler. The default report is gpu-report.txt.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/gpu_kit.sh
source "$root/scripts/lib/gpu_kit.sh"

if [[ ${1:-} == -* && ($1 != --prepare || $# -lt 2) ]]; then
  sed -n 's/^# \?//;2,8p' "$0" >&2
  exit 2
fi
install_project
need_gpu_compilers || { say "the compilers for GPUs cannot be installed" && exit 1; }

if [[ ${1:-} == --prepare ]]; then
  processors=("${@:3}")
  ((${#processors[@]})) || processors=(sm_75 sm_80 sm_90 gfx90a gfx942 gfx1030 gfx1100)
  prepare_kit "$2" "${processors[@]}"
  say "copy $2 ($(du -sm "$2" | cut -f1) MB) to the machine with the GPUs, and run its run.sh"
else
  mapfile -t processors < <(gpu_processors "$build/prefix/bin/offload")
  if ((${#processors[@]} == 0)); then
    "$build/prefix/bin/offload" devices >&2
    say "this machine has no GPU; see --prepare"
    exit 1
  fi
  prepare_kit "$build/gpu-kit" "${processors[@]}"
  "$build/gpu-kit/run.sh" "$@"
fi

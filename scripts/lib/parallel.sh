# shellcheck shell=bash
# Runs a script's own functions on all cores.

# command_line WORD...   Prints a line for in_parallel.
command_line() { printf '%q ' "$@" && echo; }

# Runs each line of its input as a command of this shell. It fails if any does.
in_parallel() {
  local command running=0 status=0
  while read -r command; do
    if ((running == $(nproc))); then wait -n || status=1; else running=$((running + 1)); fi
    eval "$command" </dev/null &
  done
  for (( ; running > 0; running--)); do wait -n || status=1; done
  return "$status"
}

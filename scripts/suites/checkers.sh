#!/usr/bin/env bash
# With no setting, memory checkers see a host kernel's mistakes, and valgrind and perf name its lines.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"

build_with_simulator
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir images
export OFFLOAD_BACKENDS=host TMPDIR=$scratch/images
kernels=$root/c-tests/checked_kernels.c
faulty_line=checked_kernels.c:$(grep -n 'the faulty line' "$kernels" | cut -d: -f1)

# compile COMPILER OPTION...
compile() {
  "$@" -gdwarf-4 -shared -fPIC "$kernels" -o kernels.so
  "$@" -I"$root/include" "$root/c-tests/checked.c" -L"$build/lib" -Wl,-rpath,"$build/lib" -loffload \
    -o checked
}

# shows PATTERN COMMAND...   The output matches, across its lines.
shows() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output =~ $1 ]] || { say "no '$1' from ${*:2}: $output" && exit 1; }
}

compile cc
shows '^cached 256$' ./checked kernels.so none

if install_commands valgrind:valgrind; then
  shows '^cached 0$' valgrind -q ./checked kernels.so none
  for mistake in overrun aligned; do
    shows "poke \($faulty_line\).* 0 bytes after a block of size 100 " valgrind -q ./checked kernels.so $mistake
  done
  shows "poke \($faulty_line\).* free'd" valgrind -q ./checked kernels.so freed
  shows '^cached 256$' valgrind -q --tool=callgrind --callgrind-out-file=calls ./checked kernels.so none
  shows ' poke' cat calls
  shows '^$' ls images
else
  skip valgrind
fi

# A machine may forbid perf, so the first check is of the file that it needs.
shows '^cached 256$' env PERF_BUILDID_DIR=unused ./checked kernels.so none
cmp kernels.so images/*
if install_commands perf:linux-perf && perf record -qN -e cpu-clock:u -o samples true 2>/dev/null; then
  shows 'cached 256' perf record -qN -e cpu-clock:u -o samples ./checked kernels.so busy
  shows '% +checked_kernels.c:[0-9]' perf report -i samples --stdio --sort symbol,srcline --symbols spin
else
  say "perf cannot record on this machine, so only its file was checked"
fi

install_packages libclang-rt-22-dev || { skip AddressSanitizer && exit; }
for compiler in cc clang-22; do
  compile $compiler -fsanitize=address
  shows '^cached 0$' ./checked kernels.so none
  for mistake in overrun:heap-buffer-overflow aligned:heap-buffer-overflow freed:heap-use-after-free; do
    shows "${mistake#*:}.* in poke .*$faulty_line" ./checked kernels.so "${mistake%:*}"
  done
done

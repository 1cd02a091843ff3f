#!/usr/bin/env bash
# The manual: its code builds and prints what it shows, its links lead somewhere, and it has each setting.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

install_project -DOFFLOAD_EXAMPLES=ON
cd "$root"
pages=(README.md docs/*.md) prefix=$build/prefix
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export OFFLOAD_BACKENDS=host LD_LIBRARY_PATH=$prefix/lib

fail() { say "$*" && exit 1; }

# Each block of code becomes a file, and an `output` block goes beside the one before it.
awk -v folder="$scratch" '
  /^```(c|cpp|cmake)$/ { page = FILENAME; gsub("/", "-", page)
                         file = code = folder "/" page "-" FNR "." substr($0, 4); next }
  /^```output$/ { file = code ".output"; next }
  /^```/ { file = "" }
  file { print >file }' "${pages[@]}"

for code in "$scratch"/*.c "$scratch"/*.cpp; do
  compile=(cc -std=c11)
  [[ $code == *.c ]] || compile=(c++ -std=c++17 -fno-exceptions -fno-rtti)
  compile+=(-Wall -Wextra -Werror -I"$prefix/include" "$code" -L"$prefix/lib")
  if [[ -e $code.output ]]; then
    "${compile[@]}" -loffload -o "$code.program"
    "$code.program" | diff -u "$code.output" -
  else
    "${compile[@]}" -shared -fPIC -o "$code.so"
    [[ $(OFFLOAD_PROFILER=$code.so "$build/examples-c/first") == *"1 kernels"* ]] ||
      fail "${code##*/} has no output block, and is no profiler that counts kernels"
  fi
done

for code in "$scratch"/*.cmake; do
  cp -r examples-c "$code.project"
  cp "$code" "$code.project/CMakeLists.txt"
  quietly cmake -S "$code.project" -B "$code.build" -DCMAKE_PREFIX_PATH="$prefix"
  quietly cmake --build "$code.build"
done

anchors() { sed -nE 's/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

for page in "${pages[@]}"; do
  while IFS='#' read -r file anchor; do
    target=$(dirname "$page")/${file:-$(basename "$page")}
    [[ -e $target ]] || fail "$page links to $file, which is not there"
    [[ -z $anchor ]] || grep -qxF "$anchor" <(anchors "$target") || fail "$target has no #$anchor"
  done < <(grep -oP '\]\(\K[^):]+(?=\))' "$page")
done

diff <(grep -rhoP 'c"\K(OFFLOAD|LIBOMPTARGET|OMP)_\w+' src crates | sort -u) \
  <(grep -oP '^\| .\K[A-Z_]+' docs/settings.md | sort) || fail "docs/settings.md is out of step"

#!/usr/bin/env bash
# The header and the libraries, and that the programs of each release still build and run.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"
# shellcheck source=scripts/lib/manual.sh
source "$root/scripts/lib/manual.sh"
cd "$root"

# The commit of each release, oldest first.
releases=(0.1.0:37ae50d 0.1.1:63a20b4 0.2.0:ef6cf61)

install_packages clang-22 || { skip "the ABI: no clang-22" && exit; }
build_with_simulator
library=$build/lib/liboffload.so
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

strict=(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -fsyntax-only)
for compiler in gcc clang-22; do
  $compiler "${strict[@]}" -x c -std=c99 -Wstrict-prototypes include/offload.h
  $compiler "${strict[@]}" -x c++ -std=c++17 -fno-exceptions -fno-rtti - -Iinclude \
    <<<'#include <offload.hpp>'
done

# Prints a line for each constant, type, field and function of a header.
facts() {
  clang-22 -E -dM -x c "$1" | grep '^#define OFFLOAD_' | grep -v 'OFFLOAD_VERSION '
  clang-22 -fsyntax-only -x c -Xclang -ast-dump -fno-color-diagnostics "$1" |
    sed -nE "s/^.-(Typedef|Function)Decl .* ((offload|pool|profiler|binary)_[a-z_]+ '.*)/\2/p"
  clang-22 -fsyntax-only -x c -Xclang -fdump-record-layouts-complete "$1" | awk '
    /\| struct / && $1 == 0 && !name { name = $NF; next }
    /sizeof=/ { if (name == "offload_string_pair_t") print name, $0; name = "" }
    name ~ /^offload_/ { $1 = $1; print name, $0 }'
}

# keeps OLD NEW   Fails, and lists them, if NEW lacks any lines of OLD.
keeps() { ! grep -vxFf "$2" "$1" | sed 's/^/lost or changed: /' | grep . >&2; }

exports() { nm -D --defined-only "$library" | awk '$2 != "A" { print $3 }' | sort; }

declared=$(facts include/offload.h | grep -oE "^[a-z_]+ '[^:]*\)'$" | cut -d' ' -f1 |
  grep -vE '_t$|^offload_default_profiler$|^offload_backend_table$' | sort)
diff <(echo "$declared") <(exports | sed 's/@@OFFLOAD_[0-9]*$//' | sort)
diff <(echo "$declared") \
  <(nm -g --defined-only "$build/lib/liboffload.a" | awk 'NF == 3 { print $3 }' | sort)
dynamic=$(readelf -d "$library")
[[ $dynamic == *'soname: [liboffload.so.1]'* ]]
if grep NEEDED <<<"$dynamic" | grep -vE '\[(libc|libm|libgcc_s|libdl|libpthread|ld-linux.*)\.so'; then
  say "the library needs more than the system's own"
  exit 1
fi

# The comparison itself: it must pass additions, and fail on each kind of break.
survives() {
  sed "$1" include/offload.h >"$scratch/edited.h"
  keeps <(facts include/offload.h) <(facts "$scratch/edited.h")
}
survives 's/^} offload_launch_t;/  size_t added;\n&\nvoid offload_added(void);/'
for edit in 's/ERROR_TIMEOUT 5/ERROR_TIMEOUT 50/' '/^offload_status_t pool_trim/d' \
  's/size_t keep/int keep/' 's/^  size_t max_size;/  size_t added;\n&/' \
  's/(\*offload_host_function_t)(void \*user/&, int added/' 's/^} offload_string_pair_t;/int more;&/'; do
  ! survives "$edit" 2>/dev/null || { say "the comparison missed $edit" && exit 1; }
done

# Prints each symbol of a version script as `nm` does.
versioned_symbols() {
  awk '/^OFFLOAD_[0-9]+ / { node = $1 } /^    [a-z_]+;$/ { sub(";", ""); print $1 "@@" node }' "$1"
}

# try_examples TREE HEADERS FOLDER   Builds a release's C examples in FOLDER, and runs them.
try_examples() {
  quietly cmake -S "$1/examples-c" -B "$3" -DCMAKE_PREFIX_PATH="$build/prefix" \
    -DCMAKE_C_FLAGS="-I'$2'" -DAMD_ARCHS=gfx90a
  quietly cmake --build "$3"
  quietly "$3/first"
  [[ $("$3/saxpy" "$3/saxpy.bin") == *'(host backend)'* ]]
  OFFLOAD_BACKENDS=example quietly "$build/bin/offload" check --backend "$3/libexample_backend.so"
}

# try_rust_example TREE BINARY   The features are the command's, so cargo has nothing new to build.
try_rust_example() {
  local target=$build/cargo
  quietly cargo build --release --locked --lib --target-dir "$target" \
    --no-default-features --features cli,cuda,cuda-12000,hip
  rustc --edition 2024 "$1/examples/saxpy.rs" --extern offload="$target/release/liboffload.rlib" \
    -L dependency="$target/release/deps" -o "$scratch/saxpy"
  [[ $("$scratch/saxpy" "$2") == '[3.0, 6.0, 9.0, 12.0]' ]]
}

# shellcheck disable=SC2031 # try_manual has a copy of its own
export OFFLOAD_BACKENDS=host
for release in "${releases[@]}"; do
  commit=${release#*:} tree=$scratch/${release%:*}
  git cat-file -e "$commit^{commit}" 2>/dev/null ||
    { skip "the released headers and programs: this is not a clone that has commit $commit" && exit; }
  say "release ${release%:*}"
  mkdir "$tree"
  git archive "$commit" | tar -x -C "$tree"
  facts "$tree/include/offload.h" >"$tree/facts"
  versioned_symbols "$tree/cmake/exports.map" >"$tree/symbols"
  grep -q '^offload_runtime_start ' "$tree/facts"
  grep -qx 'offload_runtime_start@@OFFLOAD_1' "$tree/symbols"
  keeps "$tree/facts" <(facts include/offload.h)
  keeps "$tree/symbols" <(exports)
  # These call each function of their release. Each is built as it was then, and as it builds today.
  while read -r program; do
    for headers in "$tree/include" include; do
      cc -std=c11 -Wall -Werror -I"$headers" "$program" "$library" -Wl,-rpath,"$build/lib" \
        -o "$scratch/program"
      "$scratch/program" <"$build/c-tests/harness/harness.images/kernels.bin"
    done
  done < <(find "$tree/c-tests" -path '*/abi/*/program.c')
done

# The examples and manuals of the last two releases, in the same two ways.
install_project
for release in "${releases[@]: -2}"; do
  tree=$scratch/${release%:*}
  for headers in "$tree/include" "$root/include"; do
    rm -rf "$scratch"/{examples,manual}
    try_examples "$tree" "$headers" "$scratch/examples"
    try_manual "$tree" "$headers" "$scratch/manual"
  done
  try_rust_example "$tree" "$scratch/examples/saxpy.bin"
done

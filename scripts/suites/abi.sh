#!/usr/bin/env bash
# The header and the libraries, and that they keep all that each baseline in c-tests/abi had.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"
cd "$root"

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

for baseline in c-tests/abi/*/; do
  keeps <(facts "$baseline/offload.h") <(facts include/offload.h)
  keeps "$baseline/symbols.txt" <(exports)
  # As it was built then, and as it builds today.
  for headers in "$baseline" include; do
    cc -std=c11 -Wall -Werror -I"$headers" "$baseline/program.c" "$library" \
      -Wl,-rpath,"$build/lib" -o "$scratch/program"
    OFFLOAD_BACKENDS=host "$scratch/program" <"$build/c-tests/harness/harness.images/kernels.bin"
  done
  keeps <(sed 's/@@/@/' "$baseline/symbols.txt") <(nm -u "$scratch/program" | awk '{ print $2 }')
done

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

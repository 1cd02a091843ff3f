#!/usr/bin/env bash
# Writes include/offload.h from the Rust source, and crates/sys/src/ffi.rs from that header.
# With --check, fails if that would change either.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
cd "$root"

mode=${1:-}

# update FILE TEXT
update() {
  if [[ $mode != --check ]]; then
    [[ $2 == "$(<"$1")" ]] || printf '%s\n' "$2" >"$1"
  elif ! diff -u "$1" - <<<"$2"; then
    say "$1 is stale: run scripts/header.sh"
    exit 1
  fi
}

generate() { cargo run --quiet --locked --package offload-header --bin "$1"; }

header=$(generate offload-header)
update include/offload.h "$header"
install_packages clang-22 libclang1-22
bindings=$(CLANG_PATH=/usr/bin/clang-22 generate bindings | rustfmt --edition 2024)
update crates/sys/src/ffi.rs "$bindings"

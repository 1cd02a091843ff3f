#!/usr/bin/env bash
# Each way from the source into somebody else's build: FetchContent, cargo install, a dependency.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

install_commands git:git cmake:cmake make:make || { skip "builds from git" && exit; }
# shellcheck source=scripts/lib/consumer.sh
source "$root/scripts/lib/consumer.sh"

# This builds the crate again and again, so without optimisation. Its Cargo home knows of no
# registry but the vendored crates.
mkdir repository cargo-home
git -C "$root" ls-files -z --cached --others --exclude-standard |
  tar -C "$root" --null --files-from=- --ignore-failed-read -c | tar -C repository -x
git -C repository init --quiet --initial-branch=main
git -C repository add .
git -C repository -c user.name=test -c user.email=test@example.com commit --quiet -m Test
(cd repository && quietly cargo package --locked --no-verify --target-dir "$top/packaged")
(cd repository && quietly cargo vendor --locked "$top/vendor")
printf '[source.crates-io]\nreplace-with = "vendored"\n[source.vendored]\ndirectory = "%s"\n' \
  "$top/vendor" >cargo-home/config.toml
export CARGO_HOME=$work/cargo-home CARGO_TARGET_DIR=$work/target CARGO_PROFILE_RELEASE_LTO=off
export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
url=file://${work// /%20}/repository

say "FetchContent, offline"
consume fetched -DOFFLOAD_GIT="$url" -DOFFLOAD_CARGO_FLAGS=--offline \
  -DOFFLOAD_CARGO_TARGET_DIR="$CARGO_TARGET_DIR"

# The command's own checks run SAXPY.
installs() {
  quietly cargo install --locked --force --root "$work/installed" "$@"
  prints "SAXPY from four threads" installed/bin/offload check
}
say "cargo install, from git and from cargo package"
installs --git "$url" offload
tar -xf "$top"/packaged/package/offload-*.crate
installs --path offload-[0-9]*

say "the crate as a dependency"
quietly cargo new --vcs none dependant
cp "$root/examples/saxpy.rs" dependant/src/main.rs
printf 'offload = { git = "%s" }\n' "$url" >>dependant/Cargo.toml
prints "[3.0, 6.0, 9.0, 12.0]" \
  cargo run --quiet --release --manifest-path dependant/Cargo.toml "$saxpy_binary"

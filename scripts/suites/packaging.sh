#!/usr/bin/env bash
# Each way into somebody else's build, from outside the checkout and under a path with spaces.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

install_commands git:git pkg-config:pkg-config dpkg-shlibdeps:dpkg-dev file:file ||
  { skip "packaging" && exit; }
build_project
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT
work="$top/with spaces"
mkdir "$work" && cd "$work"
cp -r "$root"/examples-c/{saxpy.c,first.c,kernels} "$root/c-tests/consumer/CMakeLists.txt" .
export OFFLOAD_BACKENDS=host

prints() {
  local output
  output=$("${@:2}")
  [[ $output == *"$1"* ]] || { say "${*:2} printed \"$output\", without \"$1\"" && exit 1; }
}
runs_saxpy() { prints " 0 wrong results" "$1" "$work/found/saxpy.bin"; }

consume() {
  quietly cmake -S . -B "$1" "${@:2}"
  quietly cmake --build "$1" --parallel "$(nproc)"
  runs_saxpy "$1/saxpy_offload"
  runs_saxpy "$1/saxpy_offload_static"
  prints "3 6 9 12" "$1/first"
}

with_pkg_config() {
  local flags
  # pkg-config escapes spaces for a shell to read.
  eval "flags=($(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs "${@:2}" offload))"
  [[ $# == 1 ]] || flags=("${flags[@]/#-loffload/-l:liboffload.a}")
  cc saxpy.c "${flags[@]}" -pthread -o plain
  LD_LIBRARY_PATH=$([[ $# != 1 ]] || echo "$1/lib") runs_saxpy ./plain
}

say "an install under DESTDIR, moved afterwards, with no Rust on PATH"
DESTDIR=$work/staged cmake --install "$build" --prefix /opt/offload >/dev/null
mv staged/opt/offload moved
(
  PATH=/usr/bin:/bin
  consume found -DCMAKE_PREFIX_PATH="$work/moved"
  with_pkg_config "$work/moved"
  with_pkg_config "$work/moved" --static
)
ls moved/{include/offload.{h,hpp},lib/liboffload{.a,.so,_ompt.so},share/man/man1/offload.1} \
  moved/{lib/cmake/Offload/OffloadLibomptarget.cmake,share/bash-completion/completions/offload} \
  >/dev/null
if grep -rlI -e "$root" -e /opt/offload moved; then
  say "those installed files hold a path"
  exit 1
fi

say "CPack's tarball and .deb"
quietly cpack --config "$build/CPackConfig.cmake" -G 'TGZ;DEB' -B "$top/packages"
mkdir tarball && tar -C tarball -xf "$top"/packages/*.tar.gz --strip-components=1
with_pkg_config "$work/tarball"
dpkg -x "$top"/packages/*.deb deb
consume from_deb -DCMAKE_PREFIX_PATH="$work/deb/usr"
prints libc6 dpkg --field "$top"/packages/*.deb Depends

# The rest builds the crate again and again, so without optimisation. Its Cargo home knows of no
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
  cargo run --quiet --release --manifest-path dependant/Cargo.toml found/saxpy.bin

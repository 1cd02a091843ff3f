#!/usr/bin/env bash
# Makes the tarball and the .deb, in build/packages. Both run on x86-64 with glibc 2.28 or later.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/old_glibc.sh
source "$root/scripts/lib/old_glibc.sh"

install_commands dpkg-shlibdeps:dpkg-dev file:file
fetch_old_glibc
output=$build/packages portable=$build/portable rust=$build/cargo

# Rust's objects name no version of glibc until they are linked. So this build shares cargo's folder
# with the ordinary one, and only the command's own crate is compiled again.
build=$portable LDFLAGS=${old_glibc_flags[*]} build_project -DCMAKE_SYSROOT="$old_glibc" \
  -DOFFLOAD_CARGO_TARGET_DIR="$rust"
rm -rf "$output"
quietly cpack --config "$portable/CPackConfig.cmake" -G 'TGZ;DEB' -B "$output"
ls "$output"/*.{tar.gz,deb}

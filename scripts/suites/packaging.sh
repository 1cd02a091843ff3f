#!/usr/bin/env bash
# Each way from an installed package into somebody else's build.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/old_glibc.sh
source "$root/scripts/lib/old_glibc.sh"

install_commands pkg-config:pkg-config || { skip "packaging" && exit; }
build_project
# shellcheck source=scripts/lib/consumer.sh
source "$root/scripts/lib/consumer.sh"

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
PATH=/usr/bin:/bin consume found -DCMAKE_PREFIX_PATH="$work/moved"
PATH=/usr/bin:/bin with_pkg_config "$work/moved"
PATH=/usr/bin:/bin with_pkg_config "$work/moved" --static
ls moved/{include/offload.{h,hpp},lib/liboffload{.a,.so,_ompt.so},share/man/man1/offload.1} \
  moved/{lib/cmake/Offload/OffloadLibomptarget.cmake,share/bash-completion/completions/offload} \
  >/dev/null
if install_packages clang-22 clang-tools-22 libomp-22-dev liboffload-22-dev; then
  mkdir openmp && cp "$root/examples-c/openmp.c" openmp
  cat >openmp/CMakeLists.txt <<'PROJECT'
cmake_minimum_required(VERSION 3.20)
project(Pi LANGUAGES C)
find_package(Offload REQUIRED)
add_executable(pi openmp.c)
target_link_libraries(pi PRIVATE Offload::omptarget)
PROJECT
  quietly cmake -S openmp -B openmp/build -DCMAKE_PREFIX_PATH="$work/moved" -DCMAKE_C_COMPILER=clang-22 \
    -DCMAKE_C_FLAGS="-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu"
  quietly cmake --build openmp/build
  prints "offload: device 0: launching" sh -c 'LIBOMPTARGET_INFO=16 openmp/build/pi 2>&1'
  prints "target enter data" sh -c 'moved/bin/offload trace -o traced.json -- openmp/build/pi 2>&1'
  prints "target enter data" sh -c 'moved/bin/offload run --trace run.json -- openmp/build/pi 2>&1'
else
  skip "Offload::omptarget: no clang-22"
fi
if grep -rlI -e "$root" -e /opt/offload moved; then
  say "those installed files hold a path"
  exit 1
fi

say "the notices"
"$root/scripts/notices.sh" --check

# has_documents PREFIX
has_documents() {
  local file
  for file in CHANGELOG.md LICENSE NOTICES.txt README.md docs/pools.md; do
    cmp "$root/$file" "$1/share/doc/offload/$file"
  done
}
has_documents moved

fetch_old_glibc || { skip "the tarball and the .deb: no glibc 2.28" && exit; }
"$root/scripts/package.sh" >/dev/null

say "the tarball, on glibc 2.28"
mkdir tarball && tar -C tarball -xf "$build"/packages/*.tar.gz --strip-components=1
has_documents tarball
mapfile -t libraries < <(find "$work/tarball/lib" -type f -name '*.so*')
newest=$(objdump -T tarball/bin/offload "${libraries[@]}" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
[[ $(sort -V <<<"$newest"$'\n'2.28 | tail -n 1) == 2.28 ]] || { say "the tarball needs glibc $newest" && exit 1; }
# A symbol that 2.28 lacks altogether would have no version. The shim's driver is an empty one here.
for library in "${libraries[@]}"; do
  quietly cc --sysroot="$old_glibc" "${old_glibc_flags[@]}" -Wl,--no-allow-shlib-undefined,--no-as-needed \
    -Wl,-rpath-link,"$work/tarball/lib:$build/empty-driver:$old_libgcc" -shared -xc /dev/null -xnone "$library" -o closed.so
done
prints "SAXPY from four threads" on_old_glibc '' tarball/bin/offload check
for library in liboffload.so liboffload.a; do
  cc --sysroot="$old_glibc" "${old_glibc_flags[@]}" saxpy.c -Itarball/include "tarball/lib/$library" \
    -lgcc_s -pthread -ldl -lm -o old
  prints " 0 wrong results" on_old_glibc "$work/tarball/lib" ./old "$saxpy_binary"
done
with_pkg_config "$work/tarball"
if [[ -d openmp ]]; then
  clang-22 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu openmp/openmp.c -o app
  prints "offload: device 0: launching" sh -c 'LIBOMPTARGET_INFO=16 tarball/bin/offload run -- ./app 2>&1'
  prints "target enter data" sh -c 'tarball/bin/offload run --trace run.json -- ./app 2>&1'
  prints "target enter data" sh -c 'tarball/bin/offload trace -o traced.json -- ./app 2>&1'
fi

say "the .deb"
deb=$(echo "$build"/packages/*.deb)
dpkg -x "$deb" deb
has_documents deb/usr
consume from_deb -DCMAKE_PREFIX_PATH="$work/deb/usr"
if [[ -d openmp ]]; then
  clang-22 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu openmp/openmp.c -Ldeb/usr/lib/offload/omptarget \
    -Wl,-rpath,"$work/deb/usr/lib/offload/omptarget" -o linked
  prints "offload: device 0: launching" sh -c 'LIBOMPTARGET_INFO=16 ./linked 2>&1'
fi
prints libc6 dpkg --field "$deb" Depends
diff <(dpkg --info "$deb" shlibs) - <<<"liboffload 1 offload (>= $(dpkg --field "$deb" Version))"
if install_packages lintian; then
  quietly lintian --fail-on error "$deb"
else
  skip lintian
fi

#!/usr/bin/env bash
# Each way from an installed package into somebody else's build.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

install_commands pkg-config:pkg-config dpkg-shlibdeps:dpkg-dev file:file ||
  { skip "packaging" && exit; }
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

say "CPack's tarball and .deb"
quietly cpack --config "$build/CPackConfig.cmake" -G 'TGZ;DEB' -B "$top/packages"
mkdir tarball && tar -C tarball -xf "$top"/packages/*.tar.gz --strip-components=1
with_pkg_config "$work/tarball"
dpkg -x "$top"/packages/*.deb deb
consume from_deb -DCMAKE_PREFIX_PATH="$work/deb/usr"
prints libc6 dpkg --field "$top"/packages/*.deb Depends

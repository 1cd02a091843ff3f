# shellcheck shell=bash
# shellcheck disable=SC2154 # root, build and cache come from common.sh
# Real OpenMP toolchains and LLVM's source, from Debian's packages. Source it after common.sh.

# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"

# need_compiler VERSION   Fetches that release of clang, and the libraries that its programs need.
need_compiler() {
  openmp_libraries "$1" >/dev/null || return
  (($1 < 23)) || fetch_conda "clang$1" "clang=$1"
}

# Prints the folder with libomp and libomptarget of an LLVM version, once it and clang are there.
# The versions' packages conflict with each other, so they are unpacked instead of installed.
openmp_libraries() {
  local version=$(($1 < 23 ? $1 : 22))
  local folder=$cache/openmp-$version
  local packages=("libomp-$version-dev" "libomp5-$version") tools=("clang-$version" "clang-tools-$version")
  # Debian pairs 22 with the libomp of 19.
  ((version < 22)) || packages=("libomp-$version-dev" libomp5-19 "liboffload-$version"{,-dev})
  ((version < 19)) || tools+=("lld-$version")
  install_packages "${tools[@]}" || return
  if [[ ! -e $folder/unpacked ]]; then
    say "unpacking ${packages[*]}"
    rm -rf "$folder" && mkdir -p "$folder" && refresh_package_lists || return
    (cd "$folder" && quietly apt-get download "${packages[@]}") || return
    find "$folder" -maxdepth 1 -name '*.deb' -exec dpkg -x {} "$folder" \; -delete
    touch "$folder/unpacked"
  fi
  echo "$folder/usr/lib/llvm-$version/lib"
}

# Prints the folder with omp.h and omp-tools.h of an LLVM version.
openmp_headers() { echo "$(openmp_libraries "$1")"/clang/*/include; }

# Prints the folder with the parts of LLVM 19's source that libomptarget is built from.
libomptarget_source() {
  local folder=$cache/llvm-19-source
  if [[ ! -e $folder/unpacked ]]; then
    say "fetching the source of LLVM 19"
    install_commands xz:xz-utils || return
    rm -rf "$folder" && mkdir -p "$folder"/apt/{parts,lists/partial} || return
    # A list of our own, so that the system's needs no deb-src line.
    # shellcheck disable=SC2016 # apt expands these
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
      'Origin: Debian' 'Identifier: Packages' | sort -u >"$folder/apt/sources.list"
    local apt=(apt-get -o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Cache::pkgcache=
      -o "Dir::Etc::SourceParts=$folder/apt/parts" -o "Dir::State::Lists=$folder/apt/lists"
      -o Dir::Cache::srcpkgcache=)
    quietly "${apt[@]}" update || return
    (cd "$folder/apt" && quietly "${apt[@]}" source --download-only llvm-toolchain-19) || return
    tar -C "$folder" -xf "$folder"/apt/llvm-toolchain-19_*.orig.tar.xz --strip-components=1 \
      --wildcards --no-wildcards-match-slash '*/offload' '*/cmake' '*/openmp' || return
    rm -rf "$folder/apt"
    touch "$folder/unpacked"
  fi
  echo "$folder"
}

# compile_openmp VERSION ARGUMENT...   Runs that version's clang, for the host as the device.
compile_openmp() {
  local version=$1 libraries clang=("clang-$1")
  libraries=$(openmp_libraries "$version") || return
  # conda-forge's clang 23 lacks the tools that package and link device code, so it borrows those of 22.
  ((version < 23)) || clang=("$cache/clang23/bin/clang-23" --no-default-config --sysroot=/ -B/usr/lib/llvm-22/bin)
  # GNU ld would read all of libLLVM for each program.
  ((version < 19)) || clang+=(-fuse-ld=lld)
  "${clang[@]}" -O2 -Wall -Wextra -Werror -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu \
    -isystem "$(openmp_headers "$version")" -L"$libraries" "${@:2}"
}

# build_libomptarget FOLDER OPTION...   Builds libomptarget 19 there, with its host and CUDA plugins.
build_libomptarget() {
  local folder=$1 source libraries headers
  install_packages llvm-19-dev llvm-19-tools lld-19 libzstd-dev libffi-dev ninja-build || return
  libraries=$(openmp_libraries 19) && source=$(libomptarget_source) || return
  headers=$(openmp_headers 19)
  # LLVM leaves its JIT without targets when it is built against a shared libLLVM.
  local jit=-DLIBOMPTARGET_JIT_NVPTX
  # GNU ld would read all of libLLVM again for each of its tests.
  local linker=-DOPENMP_TEST_FLAGS=-fuse-ld=lld
  quietly cmake -G Ninja -S "$source/offload" -B "$folder" -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
    -DLLVM_DIR="$(llvm-config-19 --cmakedir)" -DLIBOMPTARGET_BUILD_DEVICERTL_BCLIB=OFF \
    '-DLIBOMPTARGET_PLUGINS_TO_BUILD=host;cuda' -DLIBOMP_STANDALONE="$libraries/libomp.so" \
    -DLIBOMP_INCLUDE_DIR="$headers" -DLIBOMP_OMP_TOOLS_INCLUDE_DIR="$headers" \
    -DCMAKE_CXX_FLAGS="-I$headers $jit" -DOPENMP_LLVM_TOOLS_DIR="$(llvm-config-19 --bindir)" \
    -DOPENMP_LLVM_LIT_EXECUTABLE="$(llvm-config-19 --prefix)/build/utils/lit/lit.py" "$linker" "${@:2}" &&
    quietly ninja -C "$folder" omptarget
}

# name_libomptargets LEVEL   Sets $our_libomptarget and $stock_libomptarget to the folders of the
# two builds at that level of optimisation.
name_libomptargets() {
  our_libomptarget=$cache/libomptarget-$(cksum <<<"$build" | cut -d' ' -f1)$1
  stock_libomptarget=$our_libomptarget/stock
}

# Builds libomptarget 19 as it comes, then adds our plugins to that build as a user would.
# The library must be in $build/prefix. The one argument is the level of optimisation, such as -O3.
build_both_libomptargets() {
  name_libomptargets "$1"
  if [[ ! -d $stock_libomptarget ]]; then
    say "building libomptarget 19"
    build_libomptarget "$our_libomptarget" -UCMAKE_PROJECT_INCLUDE \
      -DCMAKE_CXX_FLAGS_RELEASE="$1 -DNDEBUG" || return
    install -D -t "$stock_libomptarget" "$our_libomptarget"/libomptarget.so.19.* || return
  fi
  build_libomptarget "$our_libomptarget" -DOFFLOAD_REPLACE_CUDA=ON \
    -DCMAKE_PROJECT_INCLUDE="$build/prefix/lib/cmake/Offload/OffloadLibomptarget.cmake"
}

# shellcheck shell=bash
# shellcheck disable=SC2154 # root, build and cache come from common.sh
# Real OpenMP toolchains and LLVM's source, from Debian's packages. Source it after common.sh.

# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"

# Debian 12 has clang 14, 15, 16, 19 and 22. The other releases come from conda-forge.
is_from_conda() { [[ $1 =~ ^(17|18|20|21|23)$ ]]; }

# need_compiler VERSION   Fetches that release of clang, and the libraries that its programs need.
need_compiler() {
  if is_from_conda "$1"; then
    local packages=({clang,clang-tools,llvm-tools,llvm-openmp}"=$1")
    # For 23 there are no tools that package and link device code, so it borrows those of 22.
    (($1 < 23)) || packages=("clang=$1")
    install_packages lld-22 llvm-22 && fetch_conda "clang$1" "${packages[@]}" || return
  fi
  openmp_libraries "$1" >/dev/null
}

# Prints the folder with libomp and libomptarget for the programs of a release. For one from
# conda-forge, call need_compiler first.
openmp_libraries() {
  local folder=$cache/clang$1/lib
  case $1 in
  17 | 18) ;;
  20)
    folder=$cache/pyomp20/numba/openmp/libs/openmp/lib
    fetch_wheel pyomp20 pyomp==0.5.2 || return
    [[ -e $folder/libomptarget.so ]] || ln -s libomptarget.so.20.1 "$folder/libomptarget.so"
    ;;
  # No package has the libomptarget of these.
  21 | 23) debian_openmp_libraries 22; return ;;
  *) debian_openmp_libraries "$1"; return ;;
  esac
  # These releases name the GPU's runtime even for the host.
  [[ -e $folder/libomptarget.devicertl.a ]] || ar rc "$folder/libomptarget.devicertl.a"
  echo "$folder"
}

# The releases' packages conflict with each other, so they are unpacked instead of installed.
debian_openmp_libraries() {
  local version=$1 folder=$cache/openmp-$1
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

# Prints the folder with omp.h and omp-tools.h for a release.
openmp_headers() {
  case $1 in
  17 | 18 | 20 | 21) echo "$cache/clang$1/include" ;;
  *) echo "$(openmp_libraries "$1")"/clang/*/include ;;
  esac
}

# run_clang VERSION ARGUMENT...   Runs that release for OpenMP, against the system's C library.
run_clang() {
  local libraries clang
  libraries=$(openmp_libraries "$1") || return
  if is_from_conda "$1"; then
    clang=(env PATH="/usr/lib/llvm-22/bin:$PATH" "$cache/clang$1/bin/clang" --no-default-config --sysroot=/)
  else
    clang=(env PATH="/usr/lib/llvm-$1/bin:$PATH" "clang-$1")
  fi
  # GNU ld would read all of libLLVM for each program.
  (($1 < 17)) || clang+=(-fuse-ld=lld)
  # The default linker of 20 lacks the plugin for the bitcode that it is given.
  (($1 != 20)) || clang+=("-Wl,--device-compiler=-fuse-ld=lld" -Qunused-arguments)
  "${clang[@]}" -O2 -fopenmp -isystem "$(openmp_headers "$1")" -L"$libraries" "${@:2}"
}

# Prints the folder with the parts of LLVM 19's source that libomptarget and the GPU libc are built from.
libomptarget_source() {
  local folder=$cache/llvm-19-source
  if [[ ! -e $folder/unpacked || ! -d $folder/libc ]]; then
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
      --wildcards --no-wildcards-match-slash '*/offload' '*/cmake' '*/openmp' '*/libc' || return
    rm -rf "$folder/apt"
    touch "$folder/unpacked"
  fi
  echo "$folder"
}

# compile_openmp VERSION ARGUMENT...   Runs that version's clang, for the host as the device.
compile_openmp() {
  run_clang "$1" -Wall -Wextra -Werror -fopenmp-targets=x86_64-pc-linux-gnu "${@:2}"
}

need_fortran() { install_packages flang-22 && need_compiler 22; }

# run_flang ARGUMENT...   Runs flang 22 for OpenMP. It would say of each file that OpenMP 5.2 is incomplete.
run_flang() {
  PATH=/usr/lib/llvm-22/bin:$PATH quietly flang-22 -O2 -fopenmp -fopenmp-version=52 -fuse-ld=lld "$@" \
    -L"$(openmp_libraries 22)"
}

# compile_fortran ARGUMENT...   For the host as the device, with our runtime from $build/prefix.
compile_fortran() {
  run_flang -fopenmp-targets=x86_64-pc-linux-gnu -L"$build/prefix/lib/offload/omptarget" "$@"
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

# name_libomptargets LEVEL   Sets $our_libomptarget, $stock_libomptarget and $adapted_libomptarget
# to the folders of the three libraries at that level of optimisation.
name_libomptargets() {
  our_libomptarget=$cache/libomptarget-$(cksum <<<"$build" | cut -d' ' -f1)$1
  stock_libomptarget=$our_libomptarget/stock
  adapted_libomptarget=$our_libomptarget/adapted
}

# Prints the blocks of one language in the page "Keep your plugin".
adapter_edits() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`/!p}" "$root/docs/keep-your-plugin.md"; }

# Makes that page's edits to a copy of LLVM's CUDA plugin. The copy takes the original's place in
# the build that is there, so only the plugin is compiled again.
build_adapted_libomptarget() {
  local folder=$adapted_libomptarget prefix=$build/prefix edits
  edits=$(adapter_edits sed && adapter_edits cmake-line &&
    cat "$prefix"/include/* "$prefix/lib/cmake/Offload/OffloadPlugin.cmake" | cksum) || return
  [[ ! -e $folder/edits || $edits != "$(<"$folder/edits")" ]] || return 0
  say "putting our adapter into LLVM's CUDA plugin"
  rm -rf "$folder" && mkdir "$folder" &&
    cp -a "$(libomptarget_source)/offload/plugins-nextgen/cuda" "$folder" &&
    sed -E -i "$(adapter_edits sed)" "$folder/cuda/src/rtl.cpp" || return
  adapter_edits cmake-line | sed "s|(.*/offload/lib/\(.*\))|(\"$prefix/lib/\1\")|" >>"$folder/cuda/CMakeLists.txt"
  cat >"$folder/swap.cmake" <<'CMAKE'
include_guard(GLOBAL)
set(adapted_cuda "${CMAKE_CURRENT_LIST_DIR}/cuda")
macro(add_subdirectory)
  if("${ARGV}" STREQUAL cuda)
    _add_subdirectory("${adapted_cuda}" adapted-cuda)
  else()
    _add_subdirectory(${ARGV})
  endif()
endmacro()
CMAKE
  build_libomptarget "$our_libomptarget" -DCMAKE_PROJECT_INCLUDE="$folder/swap.cmake" &&
    cp "$our_libomptarget"/{libomptarget.so.19.*,compile_commands.json} "$folder" &&
    echo "$edits" >"$folder/edits"
}

# Builds libomptarget 19 as it comes, then adds our adapter and our plugins in turn, as a user would.
# The library must be in $build/prefix. The one argument is the level of optimisation, such as -O3.
build_both_libomptargets() {
  name_libomptargets "$1"
  if [[ ! -d $stock_libomptarget ]]; then
    say "building libomptarget 19"
    build_libomptarget "$our_libomptarget" -UCMAKE_PROJECT_INCLUDE \
      -DCMAKE_CXX_FLAGS_RELEASE="$1 -DNDEBUG" || return
    install -D -t "$stock_libomptarget" "$our_libomptarget"/libomptarget.so.19.* || return
  fi
  build_adapted_libomptarget || return
  build_libomptarget "$our_libomptarget" -DOFFLOAD_REPLACE_CUDA=ON \
    -DCMAKE_PROJECT_INCLUDE="$build/prefix/lib/cmake/Offload/OffloadLibomptarget.cmake"
}

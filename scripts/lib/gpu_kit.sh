# shellcheck shell=bash disable=SC2154 # common.sh is sourced first
# Makes the folder that scripts/gpu.sh runs. The project must be in $build/prefix.

# shellcheck source=scripts/lib/gpu_libc.sh
source "$root/scripts/lib/gpu_libc.sh"
# shellcheck source=scripts/lib/gpu_programs.sh
source "$root/scripts/lib/gpu_programs.sh"
# shellcheck source=scripts/lib/parallel.sh
source "$root/scripts/lib/parallel.sh"

# gpu_processors COMMAND   Prints the processors of this machine's GPUs.
gpu_processors() {
  OFFLOAD_BACKENDS=cuda,hip "$1" devices --json | sed -nE 's/.*"arch": "((sm_|gfx)[0-9a-f]+).*/\1/p' |
    sort -u
}

# The source and clang's version for each program of the kit.
kit_programs() {
  local tests=$root/tests/openmp name
  for name in {19,22}:{gpu/{kernels,libc,small_teams},mapping/mapping} \
    22:{gpu/{identity,printing,trips},mapping/{generated,threads,unified},routines/routines}; do
    echo "${name%:*} $tests/${name#*:}.c"
  done
  echo "22 $root/benches/openmp/runtime.c"
}

# prepare_kit FOLDER PROCESSOR...   A test may set `around_compiler` to a command that runs the compiler.
prepare_kit() {
  local kit=$1 own=$1/own nvidia amd version source name backend inputs
  local compile=(${around_compiler:+"$around_compiler"} compile_for_gpu)
  if [[ -n $(ls -A "$kit" 2>/dev/null) && ! -e $kit/run.sh ]]; then
    say "$kit is not empty, and is no kit"
    return 1
  fi
  nvidia=$(printf '%s\n' "${@:2}" | sed -n '/^sm_/p' | paste -sd,)
  amd=$(printf '%s\n' "${@:2}" | sed -n '/^gfx/p' | paste -sd,)
  install_commands xz:xz-utils
  say "preparing a kit for ${*:2}"
  install -D "$root/scripts/lib/gpu_report.sh" "$kit/run.sh"
  rm -rf "$own" "${kit:?}/llvm" && mkdir -p "$own/programs" "$kit/llvm"
  cp -a "$build"/prefix/{bin,lib} "$own"
  rm -r "$own"/lib/{*.a,cmake,pkgconfig}
  cp -L "$(openmp_libraries 22)/libomp.so.5" "$own/lib" && ln -s libomp.so.5 "$own/lib/libomp.so"
  git -C "$root" describe --always --dirty >"$own/revision" 2>/dev/null || echo unknown >"$own/revision"

  libomptarget_source >/dev/null
  for version in 19 22; do
    [[ -z $nvidia ]] || command_line compile_gpu_libc "$version" "$nvidia" -o "$own/libc-$version-cuda.o"
    [[ -z $amd ]] || command_line compile_gpu_libc "$version" "$amd" -o "$own/libc-$version-hip.o"
  done | in_parallel
  while read -r version source; do
    name=$own/programs/$(basename "$source" .c)-$version
    for backend in ${nvidia:+"cuda:$nvidia"} ${amd:+"hip:$amd"}; do
      inputs=("$source")
      [[ $source != */libc.c ]] || inputs+=("$own/libc-$version-${backend%:*}.o")
      [[ $source == */printing.c && $backend == hip:* ]] ||
        command_line "${compile[@]}" "$version" "${backend#*:}" -DROUNDS=100 "${inputs[@]}" -o "$name-${backend%:*}"
    done
    [[ $name != *generated* ]] || command_line compile_openmp 22 -fopenmp-extensions "$source" -o "$name-host"
  done < <(kit_programs) | in_parallel
  rm "$own"/libc-*.o
  # Clang reads the source once for each processor, so it cannot come through a pipe.
  "$own/bin/offload" check --print-kernels >"$own/programs/check.hip"
  [[ -z $amd ]] || clang-22 "$own/programs/check.hip" -O2 -nogpuinc -nogpulib --offload-device-only \
    --offload-arch="$amd" -mcode-object-version=4 -o "$own/programs/check-hip"
  XZ_OPT=-1 tar -C "$own" -cJf "$kit/offload.tar.xz" . && rm -r "$own"
  add_llvm_runtime "$kit/llvm"
}

# LLVM's own runtime is the peer, and what `offload trace` runs on. With libLLVM it has 200 MB, so it
# and what it needs stay as Debian has packed them.
add_llvm_runtime() {
  local library packed=$cache/llvm-22-packed packages package
  library=$(openmp_libraries 22)/libomptarget.so.22.1
  if [[ ! -e $packed/complete ]]; then
    # dpkg knows some files under /lib and others under /usr/lib.
    mapfile -t packages < <(ldd "$library" | grep -oP '=> \K\S+' | xargs realpath | sed 's|^/usr|*|' |
      xargs dpkg -S | cut -d: -f1 | sort -u | grep -vxE 'libc6|libgcc-s1|libstdc\+\+6')
    rm -rf "$packed" && mkdir -p "$packed" && refresh_package_lists
    (cd "$packed" && quietly apt-get download "${packages[@]}")
    for package in "$packed"/*.deb; do
      ar p "$package" data.tar.xz >"${package%.deb}.tar.xz" && rm "$package"
    done
    touch "$packed/complete"
  fi
  cp -L "$packed"/*.tar.xz "$library" "$1"
}

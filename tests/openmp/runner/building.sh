# shellcheck shell=bash disable=SC2154 # prelude.sh sets the configuration
# How a test gets its programs. Each is compiled once for a compiler, a device and a set of options,
# and linked into the folder of each test that asks for it.

compiled=$build/openmp-tests/compiled

# need WHAT COMMAND...   Skips the test aloud if the command fails. Commands that fetch take turns.
need() {
  mkdir -p "$cache"
  { flock 8 && "${@:2}"; } 8>"$cache/lock" && return
  skip "$0: this needs $1"
  touch skipped
  exit 77
}

# Prints the path of a source: one beside the test, one in support/, or else the argument.
find_source() {
  local path
  for path in "$(dirname "$0")/$1" "$tests/support/$1" "$1"; do
    [[ ! -f $path ]] || { realpath "$path" && return; }
  done
  fail "there is no source $1"
}

# cached FILE COMMAND...   Makes FILE with COMMAND -o, unless that was done with the same inputs.
cached() {
  local word key inputs=("$tests"/*.h "$root"/scripts/lib/{llvm,gpu_libc,gpu_programs}.sh
    "$root/c-tests/simulator/executor/retarget.py"
    "$root/include/offload.h" "$root/c-tests/simulator/simulator.h" "$our_runtime"/*.a)
  for word in "${@:3}"; do [[ ! -f $word ]] || inputs+=("$word"); done
  key=$({ echo "${*:2}" && cat "${inputs[@]}"; } | md5sum)
  local result=$compiled/${key%% *}
  mkdir -p "$compiled"
  {
    flock 9
    if [[ ! -e $result ]]; then
      LD_LIBRARY_PATH='' "${@:2}" -o "$result.partial"
      mv "$result.partial" "$result"
    fi
  } 9>"$result.lock"
  ln -f "$result" "$1"
}

# build [SOURCE] [OPTION...]   Makes ./NAME from an OpenMP program, by default the test's own file.
# For a simulated GPU it also compiles the image's code for the driver to run.
# Before the call, `as=NAME`, `compiler=VERSION` and `device=DEVICE` change that.
build() {
  [[ ${1:--} != -* ]] || set -- "$0" "$@"
  local source name options=("${@:2}")
  source=$(find_source "$1")
  name=${as:-$(basename "${source%.*}")}
  [[ $source != *.cpp ]] || options+=(-lstdc++)
  need "clang $compiler" need_compiler "$compiler"
  [[ $source != *.f90 ]] || need "flang 22" need_fortran
  case ${source##*.}-$device in
  f90-host) cached "$name" compile_fortran -g "$source" "${options[@]}" ;;
  f90-cuda) cached "$name" with_device_code compile_fortran_for_gpu sm_80 "$source" "${options[@]}" ;;
  f90-hip) cached "$name" with_device_code compile_fortran_for_gpu gfx90a "$source" "${options[@]}" ;;
  *-host) cached "$name" compile_openmp "$compiler" -g -fopenmp-extensions "$source" "${options[@]}" ;;
  *-cuda) cached "$name" with_device_code compile_for_gpu "$compiler" sm_80 "$source" "${options[@]}" ;;
  *-hip) cached "$name" with_device_code compile_for_gpu "$compiler" gfx90a "$source" "${options[@]}" ;;
  esac
}

# build_library SOURCE [OPTION...]   Makes ./NAME.so from a library with target regions.
build_library() { as=${as:-$(basename "${1%.*}").so} build "$@" -shared -fPIC; }

# build_plain [SOURCE] [OPTION...]   Makes ./NAME with the system's compiler, and no OpenMP.
build_plain() {
  [[ ${1:--} != -* ]] || set -- "$0" "$@"
  local source
  source=$(find_source "$1")
  cached "${as:-$(basename "${source%.*}")}" cc -Wall -Wextra -Werror -Wno-comment -fPIC -I"$root/include" \
    -idirafter "$(openmp_headers "$compiler")" "$source" "${@:2}"
}

# build_tool SOURCE [OPTION...]   Makes ./NAME.so from a profiler, an OMPT tool or a preloaded library.
build_tool() { as=$(basename "${1%.*}").so build_plain "$@" -shared -D_GNU_SOURCE=; }

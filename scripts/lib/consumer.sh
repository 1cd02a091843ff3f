# shellcheck shell=bash disable=SC2154 # common.sh is sourced first
# Somebody else's project, outside the checkout and under a path with spaces. It moves there.

top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT
work="$top/with spaces"
mkdir "$work" && cd "$work" || exit
cp -r "$root"/examples-c/{saxpy.c,first.c,kernels} "$root/c-tests/consumer/CMakeLists.txt" .
export OFFLOAD_BACKENDS=host

prints() {
  local output
  output=$("${@:2}")
  [[ $output == *"$1"* ]] || { say "${*:2} printed \"$output\", without \"$1\"" && exit 1; }
}
runs_saxpy() { prints " 0 wrong results" "$1" "$saxpy_binary"; }

# consume FOLDER OPTION...   Builds and runs it there, and sets $saxpy_binary.
consume() {
  saxpy_binary=$work/$1/saxpy.bin
  quietly cmake -S . -B "$1" "${@:2}"
  quietly cmake --build "$1" --parallel "$(nproc)"
  runs_saxpy "$1/saxpy_offload"
  runs_saxpy "$1/saxpy_offload_static"
  prints "3 6 9 12" "$1/first"
}

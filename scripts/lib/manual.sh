# shellcheck shell=bash disable=SC2154 # common.sh is sourced first
# Builds and runs the code in a manual, against the library that is installed under $build/prefix.

# try_manual TREE HEADERS SCRATCH   TREE has the manual and examples-c. Its C and C++ are compiled
# with the headers in HEADERS, and all that is made goes into the new folder SCRATCH.
try_manual() (
  local headers=$2 scratch=$3 prefix=$build/prefix code compile
  local -x OFFLOAD_BACKENDS=host LD_LIBRARY_PATH=$prefix/lib
  mkdir "$scratch"
  cd "$1" || exit

  # Each block of code becomes a file, and an `output` block goes beside the one before it.
  awk -v folder="$scratch" '
    /^```(c|cpp|cmake)$/ { page = FILENAME; gsub("/", "-", page)
                           file = code = folder "/" page "-" FNR "." substr($0, 4); next }
    /^```output$/ { file = code ".output"; next }
    /^```/ { file = "" }
    file { print >file }' README.md docs/*.md

  for code in "$scratch"/*.c "$scratch"/*.cpp; do
    compile=(cc -std=c11)
    [[ $code == *.c ]] || compile=(c++ -std=c++17 -fno-exceptions -fno-rtti)
    compile+=(-Wall -Wextra -Werror -I"$headers" "$code" -L"$prefix/lib")
    if [[ -e $code.output ]]; then
      "${compile[@]}" -loffload -o "$code.program"
      "$code.program" | diff -u "$code.output" -
    else
      "${compile[@]}" -shared -fPIC -o "$code.so"
      [[ $(OFFLOAD_PROFILER=$code.so "$build/examples-c/first") == *"1 kernels"* ]] ||
        { say "${code##*/} has no output block, and is no profiler that counts kernels" && exit 1; }
    fi
  done

  for code in "$scratch"/*.cmake; do
    cp -r examples-c "$code.project"
    cp "$code" "$code.project/CMakeLists.txt"
    quietly cmake -S "$code.project" -B "$code.build" -DCMAKE_PREFIX_PATH="$prefix" \
      -DCMAKE_C_FLAGS="-I'$headers'"
    quietly cmake --build "$code.build"
  done
)

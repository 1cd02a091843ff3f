# shellcheck shell=bash
# Sourced by every script: where things are, and how to get what is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034 # used by the scripts that source this file
build=${OFFLOAD_BUILD_DIR:-$root/build}
# Downloads and third-party builds, kept between runs.
# shellcheck disable=SC2034
cache=${OFFLOAD_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/offload}

say() { printf '==> %s\n' "$*" >&2; }

# A suite cannot run. That is a notice on a desk and a failure in CI.
skip() {
  if [[ ${CI:-} == true ]]; then
    say "FAILED, since CI may skip nothing: $*"
    exit 1
  fi
  say "SKIPPED: $*"
  printf '%s\n' "$*" >>"${OFFLOAD_SKIP_LOG:-/dev/null}"
}

as_root() {
  if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

# Fetches the package lists, once in a run.
refresh_package_lists() {
  [[ -n ${package_lists_fresh:-} ]] || as_root apt-get update -qq >&2 || return
  package_lists_fresh=1
}

# Installs the named Debian packages that are absent. Fails, naming them, where it cannot.
install_packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if command -v apt-get >/dev/null; then
    say "installing ${missing[*]}"
    refresh_package_lists &&
      as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
        -o DPkg::Lock::Timeout=600 "${missing[@]}" >/dev/null && return
  fi
  say "cannot install these packages (Debian's names); please do: ${missing[*]}"
  return 1
}

# Takes COMMAND:PACKAGE pairs, and installs the package of each command that is not on PATH.
install_commands() {
  local pair packages=()
  for pair; do
    command -v "${pair%%:*}" >/dev/null || packages+=("${pair#*:}")
  done
  install_packages "${packages[@]}"
}

need_rust() {
  PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  command -v cargo >/dev/null && return
  say "this needs Rust 1.88 or later, with cargo, which rustup installs"
  return 1
}

# Configures $build with any options given, and builds all of it.
build_project() {
  need_rust
  install_commands cmake:cmake make:make cc:gcc c++:g++ objcopy:binutils
  cmake -S "$root" -B "$build" --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@" >/dev/null
  quietly cmake --build "$build" --parallel "$(nproc)"
}

# Builds the project, and installs it under $build/prefix.
# shellcheck disable=SC2120 # options are optional
install_project() {
  build_project "$@"
  cmake --install "$build" --prefix "$build/prefix" >/dev/null
}

# Shows a command's output only if it fails.
quietly() {
  local output status=0
  output=$("$@" 2>&1) || status=$?
  ((status == 0)) || printf '%s\n' "$output" >&2
  return "$status"
}

#!/usr/bin/env bash
# The manual: its code builds and prints what it shows, its links lead somewhere, and it has each setting.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/manual.sh
source "$root/scripts/lib/manual.sh"

install_project -DOFFLOAD_EXAMPLES=ON
cd "$root"
pages=(README.md docs/*.md) prefix=$build/prefix
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() { say "$*" && exit 1; }

try_manual "$root" "$prefix/include" "$scratch/code"

anchors() { sed -nE 's/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

for page in "${pages[@]}"; do
  while IFS='#' read -r file anchor; do
    target=$(dirname "$page")/${file:-$(basename "$page")}
    [[ -e $target ]] || fail "$page links to $file, which is not there"
    [[ -z $anchor ]] || grep -qxF "$anchor" <(anchors "$target") || fail "$target has no #$anchor"
  done < <(grep -oP '\]\(\K[^):]+(?=\))' "$page")
done

diff <(grep -rhoP 'c"\K(OFFLOAD|LIBOMPTARGET|OMP)_\w+' src crates | sort -u) \
  <(grep -oP '^\| .\K[A-Z_]+' docs/settings.md | sort) || fail "docs/settings.md is out of step"

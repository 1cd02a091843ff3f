#!/usr/bin/env bash
# Writes NOTICES.txt, the licences of the crates that are linked into what we ship.
# With --check, fails if the file lists other crates than those. That needs no tool.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"
cd "$root"
need_rust

manifests=(Cargo.toml crates/*/Cargo.toml)
linked=$(for manifest in "${manifests[@]}"; do
  cargo tree --locked --manifest-path "$manifest" --all-features --edges normal,no-proc-macro \
    --target x86_64-unknown-linux-gnu --prefix none --format '{p}'
done | awk '$1 !~ /^offload/ { print $1 }' | LC_ALL=C sort -u)

if [[ ${1:-} == --check ]]; then
  diff <(sed -n 's/^Crate: \([^ ]*\).*/\1/p' NOTICES.txt | LC_ALL=C sort -u) - <<<"$linked" ||
    { say "NOTICES.txt is stale: run scripts/notices.sh" && exit 1; }
  exit
fi

install_commands jq:jq
tool=$cache/bundle-licenses/bin/cargo-bundle-licenses
[[ -x $tool ]] || quietly cargo install --locked --debug --root "$cache/bundle-licenses" cargo-bundle-licenses@5
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The tool reads one package at a time, with its dependencies for every platform.
for manifest in "${manifests[@]}"; do
  options=(--format json --prefer MIT --output "$scratch/${manifest//\//-}.json")
  [[ $manifest != Cargo.toml ]] || options+=(--features hip)
  (cd "$(dirname "$manifest")" && quietly "$tool" "${options[@]}")
done
cargo metadata --locked --format-version 1 >"$scratch/metadata"
folder_of() { dirname "$(jq -r --arg name "$1" '.packages[] | select(.name == $name).manifest_path' "$scratch/metadata")"; }

{
  cat <<'TEXT'
The libraries and the command of offload contain the software below. Where its authors offer a choice
of licences, one is given. scripts/notices.sh writes this file, with cargo-bundle-licenses.

They also contain Rust's standard library, copyright The Rust Project Developers, under the Apache
License 2.0, whose text is in LICENSE. An installation has that library's own notices in
COPYRIGHT-library.html, from the toolchain that built it.
TEXT
  # Two crates are published without a licence file. hip-runtime-sys has that of hip-sys, by the same
  # author. iced-x86 has its copyright line in each source file, to go with the plain MIT text.
  iced=$(grep -m 1 -o 'Copyright.*' "$(folder_of iced-x86)/src/lib.rs")
  jq -rs --arg linked "$linked" --arg iced "$iced" '
    [.[].third_party_libraries[] | select(.package_name | IN($linked | splits("\n")))]
    | first(.[] | select(.package_name == "hip-sys").licenses) as $hip
    | map(if .package_name == "hip-runtime-sys" then .licenses = $hip else . end)
    | first(.[] | select(.package_name == "adler2").licenses[0].text) as $mit
    | map(if .package_name == "iced-x86" then .licenses = [{text: "\($iced)\n\n\($mit)"}] else . end)
    | map({crate: "Crate: \(.package_name) (\(.license))", text: (.licenses | map(.text) | unique | join("\n"))})
    | map(if .text | contains("NOT FOUND") then error("no licence text for \(.crate)") else . end)
    | unique | group_by(.text) | sort_by(.[0].crate)[]
    | "\n\("=" * 80)\n\(map(.crate) | join("\n"))\n\n\(.[0].text)"' "$scratch"/*.json
  printf '\n%s\nThe C library that zstd-sys compiles\n\n' "$(printf '=%.0s' {1..80})"
  cat "$(folder_of zstd-sys)/zstd/LICENSE"
} | sed 's/[[:space:]]*$//' | cat -s >"$scratch/notices"
cp "$scratch/notices" NOTICES.txt

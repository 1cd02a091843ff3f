#!/usr/bin/env bash
# That the Rust API keeps all that the last release had. Then it breaks a copy, to show that the
# check notices.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
cd "$root"

release=63a20b4
# It reads rustdoc's JSON, whose format changes: this one takes that of Rust 1.93 and later.
version=0.51.0
tool=$cache/cargo-semver-checks-$version
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false

git cat-file -e "$release^{commit}" 2>/dev/null ||
  { skip "the Rust API's history: this is not a clone that has commit $release" && exit; }
if [[ ! -x $tool/bin/cargo-semver-checks ]]; then
  say "building cargo-semver-checks $version"
  # Unoptimised and unchecked, since that saves far more in the build than it costs in a run.
  options=(opt-level=0 debug-assertions=false overflow-checks=false)
  quietly cargo install --locked --debug "${options[@]/#/--config=profile.dev.package.\"*\".}" \
    --root "$tool" "cargo-semver-checks@$version" ||
    { skip "the Rust API's history: no cargo-semver-checks" && exit; }
fi

copy=$build/semver
rm -rf "$copy/released" "$copy/broken"
mkdir -p "$copy"/{released,broken}
git archive "$release" | tar -x -C "$copy/released"

# describe FOLDER   Writes the API of the crate in FOLDER, with all features, to $copy/NAME.json.
# Left to itself the tool would build elsewhere, without our lock file and .cargo/config.toml.
describe() {
  (cd "$1" && RUSTC_BOOTSTRAP=1 quietly cargo rustdoc --locked --lib --target-dir "$copy/target" \
    --no-default-features --features capi,cuda,cuda-12000,hip -- \
    -Zunstable-options --output-format json --document-private-items --document-hidden-items)
  mv "$copy/target/doc/offload.json" "$copy/$2.json"
}

# Judged as a minor release whatever the version says, so that raising it excuses nothing.
keeps_the_api() {
  "$tool/bin/cargo-semver-checks" semver-checks --release-type minor \
    --baseline-rustdoc "$copy/released.json" --current-rustdoc "$copy/$1.json"
}

describe "$copy/released" released
describe "$root" current
keeps_the_api current

cp -r "$copy/released/." "$copy/broken"
sed -i 's/^pub mod binary;/pub(crate) mod binary;/' "$copy/broken/src/lib.rs"
describe "$copy/broken" broken
if verdict=$(keeps_the_api broken 2>&1) || [[ $verdict != *module_missing* ]]; then
  say "the check missed the loss of a module: $verdict"
  exit 1
fi

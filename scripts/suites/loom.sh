#!/usr/bin/env bash
# Model-checks the lock-free code with loom. Then it weakens lines that the library ships, to show
# that loom notices.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

copy=$build/loom
mkdir -p "$copy"
cd "$copy"
rm -rf src benches tools crates
cp -rp "$root"/{Cargo.toml,Cargo.lock,build.rs,README.md,src,benches,tools,crates} .
touch src/lib.rs
export RUSTFLAGS="--cfg loom" CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false
models() {
  cargo --config profile.dev.package.loom.opt-level=2 \
    test --locked --quiet --no-default-features --lib "$@"
}

models models

# weaken MODELS FILE OLD NEW   The models whose names hold MODELS must fail with OLD replaced in FILE.
weaken() {
  local source
  source=$(<"$root/$2")
  [[ $source == *"$3"* ]] || { say "$2 no longer has: $3" && exit 1; }
  printf '%s\n' "${source/"$3"/"$4"}" >"$2"
  quietly models --no-run
  if models "$1" >/dev/null 2>&1; then
    say "loom missed \"$4\" in $2"
    exit 1
  fi
  say "loom caught \"$4\" in $2"
  cp "$root/$2" "$2"
}

weaken pool::models::a_pool_with_room src/pool/slots.rs 'freed, SeqCst,' 'freed, Relaxed,'
weaken pool::models::a_release_by src/pool/shared.rs 'load(SeqCst) != 0' 'load(SeqCst) > 1'
weaken lockfree src/lockfree/table.rs 'hazard::light_fence();' '/* no fence for the reader */'
weaken lockfree src/lockfree/hazard.rs $'fence(SeqCst);\n    let own' '/* no first fence */ let own'
weaken profiler src/profiler/registry.rs 'readers <= registry' 'readers <= 1 + registry'
weaken a_stream_that_gets src/runtime/progress.rs 'if !self.is_listed.load(SeqCst)' 'if ticket == 1'
weaken an_allocation_does src/runtime/cache/mod.rs 'theirs <= turn' 'theirs > turn'

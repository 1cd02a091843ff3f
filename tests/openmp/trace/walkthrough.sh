# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# The example in docs/tracing.md.

build "$root/examples-c/heat/slow.c"
build "$root/examples-c/heat/mended.c"

# Takes out all that varies between runs.
masked() {
  sed -E 's/[0-9.]+ (ns|us|ms|s)\b/TIME/g; s/[-+]?[0-9.]+%/SHARE/g; s/ on [^,]+,/ on HOST,/; s/ +/ /g'
}

# ON: stock 19 22
test_the_manual_shows_what_the_commands_print() {
  awk '/^## / { is_in = /slow program/ } /^```/ { is_shown = is_in && /console/; next } is_shown' \
    "$root/docs/tracing.md" >shown
  sed -n 's/^\$ offload/offload/p' shown | bash -e 2>&1 | masked >printed
  (($(grep -c . shown) > 20)) || fail "the manual has lost its example"
  same '' "$(grep -vE '^(\$|\.\.\.)' shown | masked | grep -vxFf printed)"
}

test_our_runtime_gives_the_same_findings() {
  local keys='.findings | map(select(.kind != "idle_device"))
    | map([.kind, .count, .bytes, .location, .variable]) | sort'
  for program in slow mended; do
    offload trace -q --hash -o theirs.json -- "./$program"
    offload run -q --hash --trace ours.json -- "./$program"
    same "$(summary "$keys" theirs.json)" "$(summary "$keys" ours.json)"
  done
}

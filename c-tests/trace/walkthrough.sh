# shellcheck shell=bash
# The example in docs/tracing.md. OPENMP_PROGRAMS has it built, and MANUAL is that page.

# Takes out all that varies between runs.
masked() {
  sed -E 's/[0-9.]+ (ns|us|ms|s)\b/TIME/g; s/[-+]?[0-9.]+%/SHARE/g; s/ on [^,]+,/ on HOST,/; s/ +/ /g'
}

test_the_manual_shows_what_the_commands_print() {
  cp "${OPENMP_PROGRAMS:?}"/{slow,mended} .
  awk '/^## / { is_in = /slow program/ } /^```/ { is_shown = is_in && /console/; next } is_shown' \
    "${MANUAL:?}" >shown
  sed -n 's/^\$ offload/offload/p' shown | bash -e 2>&1 | masked >printed
  (($(grep -c . shown) > 20)) || fail "the manual has lost its example"
  same '' "$(grep -vE '^(\$|\.\.\.)' shown | masked | grep -vxFf printed)"
}

test_our_runtime_gives_the_same_findings() {
  local keys='.findings | map(select(.kind != "idle_device"))
    | map([.kind, .count, .bytes, .location, .variable]) | sort'
  for program in slow mended; do
    offload trace -q --hash -o theirs.json -- "$OPENMP_PROGRAMS/$program"
    offload run -q --hash --trace ours.json -- "$OPENMP_PROGRAMS/$program"
    same "$(summary "$keys" theirs.json)" "$(summary "$keys" ours.json)"
  done
}

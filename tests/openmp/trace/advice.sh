# shellcheck shell=bash disable=SC2016,SC2154 # the backquotes are the report's; the runner sets $tests
# The report's advice, followed as written, keeps a program's results.

build advice.c

# keeps_results NAME
keeps_results() {
  local faulty mended
  faulty=$(offload run -q --hash --trace faulty.json -- ./advice "$1" faulty)
  mended=$(offload run -q --hash --trace mended.json -- ./advice "$1" mended)
  same "$faulty" "$mended"
}

# follows NAME KIND WORDS...   The finding is at the marked line, and its advice has the words that
# the twin obeys.
follows() {
  local line words
  keeps_results "$1"
  line=$(grep -n "// $1\$" "$tests/support/advice.c" | cut -d: -f1)
  summary ".findings[] | select(.kind == \"$2\" and (.location | endswith(\":$line\"))).advice" \
    --all faulty.json >advice.txt
  for words in "line $line" "${@:3}"; do
    grep -qF "$words" advice.txt || fail "$1: no '$words' in: $(offload report --all faulty.json)"
  done
}

# is_gone KIND
is_gone() { same '[]' "$(summary ".findings | map(select(.kind == \"$1\"))" --all mended.json)"; }

# ON: stock 22
test_a_hoisted_mapping_keeps_its_copies() {
  follows reallocated repeated_allocation '`target data map(alloc: a)`' 'add `always`'
  is_gone repeated_allocation
  follows resent duplicate_transfer '`target data map(to: a)`' '`target update from(a)`' \
    '`target update to(a)`'
  is_gone repeated_allocation
  follows returned round_trip '`target data map(tofrom: a)`' '`target update from(a)`' \
    '`target update to(a)`'
  is_gone round_trip
}

test_only_needless_copies_are_dropped() {
  follows updated duplicate_transfer '`target update to(a)`' '`if` clause'
  is_gone duplicate_transfer
  follows exchanged round_trip '`target update to(a)`' 'the same `if` clause'
  is_gone round_trip
  follows unchanged unchanged_transfer '`map(to: a)`'
  is_gone unchanged_transfer
  follows unused unused_transfer '`map(from: a)` in place of `tofrom`'
  is_gone unused_transfer
}

test_gathered_work_gives_the_same_results() {
  follows scattered small_transfers 'one `target update`'
  is_gone small_transfers
  follows scalars small_transfers 'one struct' '`firstprivate`'
  # Whether these two are found depends on speed, so tests/trace/causes.rs checks their words.
  keeps_results tiny
  keeps_results idle
}

# ON: stock 19 22
test_a_trace_tells_a_nowait_region_on_either_runtime() {
  local wrapper constructs='map(select(.cat == "range").args | [.construct, .nowait]) | unique'
  for wrapper in 'run --trace' 'trace -o'; do
    # shellcheck disable=SC2086 # a command and its option
    for form in faulty mended; do offload $wrapper $form.json -q -- ./advice idle $form >/dev/null; done
    same '[[1,null]] [[1,true]]' "$(events faulty.json "$constructs") $(events mended.json "$constructs")"
  done
}

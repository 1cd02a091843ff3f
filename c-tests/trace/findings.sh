# shellcheck shell=bash
# Each kind of finding, in the programs of planted.c.

# trace_twins KIND   Their results must be the same.
trace_twins() {
  for form in faulty mended; do
    offload trace --quiet --hash -o $form.json -- planted "$1" $form "$(command -v planted).kernel" >$form.out
  done
  same "$(cat faulty.out)" "$(cat mended.out)"
}

# is_mended KIND   Whether the twin has no finding, and gains from half to twice the estimate.
is_mended() {
  local estimate gain
  trace_twins "$1"
  estimate=$(summary ".findings[] | select(.kind == \"$1\") | .wasted_ns" faulty.json)
  gain=$(summary '.changes[] | select(.name == "elapsed") | .before - .after' \
    --compare faulty.json mended.json)
  echo "$1: estimated ${estimate:=0} ns, gained $gain ns"
  [[ $(summary '.findings | length' faulty.json) == 1 && $(summary .findings mended.json) == '[]' ]] &&
    ((estimate <= 2 * gain && gain <= 2 * estimate))
}

# planted_and_mended KIND COUNT VARIABLE   A busy machine may stall a run, so there are three tries.
planted_and_mended() {
  local source=${PLANTED_SOURCE:?}
  is_mended "$1" || is_mended "$1" || is_mended "$1" ||
    fail "$(offload report faulty.json; offload report mended.json)"
  same "[\"$1\",$2,$3]" "$(summary '.findings[0] | [.kind, .count, .variable]' faulty.json)"
  summary '.findings[0].location' faulty.json >location
  says "planted.c:$(grep -n "/\* $1 \*/" "$source" | cut -d: -f1)\"$" location
}

test_a_duplicate_transfer() {
  planted_and_mended duplicate_transfer 19 '"table"'
}

test_a_round_trip() {
  planted_and_mended round_trip 19 '"grid"'
}

test_an_unused_transfer() {
  planted_and_mended unused_transfer 20 '"scratch"'
}

test_a_repeated_allocation() {
  planted_and_mended repeated_allocation 19 '"scratch"'
}

test_small_transfers() {
  planted_and_mended small_transfers 100 '"weights"'
}

test_streams_that_never_overlap() {
  planted_and_mended no_overlap 40 null
  same '20 20' "$(cat mended.out)"
}

# A busy machine stretches the gaps, so jq measures them in the same trace. A gap is the range's if
# the range fills half of it.
test_an_idle_device() {
  local line gaps found='.findings | map(select(.host_activity == "is in the range output"))'
  trace_twins idle_device
  same '20 0' "$(cat mended.out)"
  # shellcheck disable=SC2016 # jq's variables
  gaps=$(events faulty.json 'map(select(.cat == "range")) as $ranges
    | map(select(.cat == "kernel" or .cat == "transfer")) | sort_by(.ts) as $work
    | [$ranges | to_entries[] | $work[.key + 1] as $last | $work[.key + 2] as $next
      | select(2 * .value.dur >= $next.ts - ($next.args.delay_us // 0) - $last.ts - $last.dur)] | length')
  line=$(grep -n '/\* idle_device \*/' "$PLANTED_SOURCE" | cut -d: -f1)
  same "[[\"idle_device\",$gaps,true,true]]" "$(summary "$found | map([.kind, .count,
    .wasted_ns >= .count * 50e6, (.location | endswith(\"planted.c:$line\"))])" faulty.json)"
  same '[]' "$(summary "$found" mended.json)"
}

test_without_hashes_the_report_says_what_it_could_find() {
  offload trace -o t.json -- planted round_trip faulty "$(command -v planted).kernel" 2>err
  says '^No findings' err
  says 'With --hash' err
}

test_a_gzipped_trace_is_whole_and_replaces_an_earlier_one() {
  for _ in 1 2; do SLURM_PROCID=3 offload trace -o t.json.gz -- workload flood 2 5000 2>err; done
  same t.rank3.json.gz "$(echo t.*)"
  says '^ +10000 ' err
  gzip --decompress t.rank3.json.gz
  same 10000 "$(events t.rank3.json 'map(select(.cat == "kernel")) | length')"
}

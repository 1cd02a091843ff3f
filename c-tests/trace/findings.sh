# shellcheck shell=bash
# Each kind of finding, in the programs of planted.c.

# planted_and_mended KIND COUNT VARIABLE   The faulty program has that finding alone, at the marked
# line. Its twin has none, and is quicker by the estimate, to within a tenth.
planted_and_mended() {
  local form line estimate gain
  for form in faulty mended; do
    offload trace --quiet --hash -o $form.json -- planted "$1" $form "$(command -v planted).kernel"
  done
  line=$(grep -n "/\* $1 \*/" "${PLANTED_SOURCE:?}" | cut -d: -f1)
  same "[[\"$1\",$2,$3,\"planted.c:$line\"]]" \
    "$(summary '.findings | map([.kind, .count, .variable, (.location | split("/") | last)])' faulty.json)"
  same '[]' "$(summary .findings mended.json)"
  estimate=$(summary '.findings[0].wasted_ns' faulty.json)
  gain=$(summary '.changes[] | select(.name == "elapsed") | .before - .after' \
    --compare faulty.json mended.json)
  ((9 * gain <= 10 * estimate && 10 * estimate <= 11 * gain)) ||
    fail "the estimate is $estimate ns, and the gain $gain ns"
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
}

test_an_idle_device() {
  planted_and_mended idle_device 19 null
  same '"is in the range output"' "$(summary '.findings[0].host_activity' faulty.json)"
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

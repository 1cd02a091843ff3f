# shellcheck shell=bash
# One row of the benchmark table.

# compare TITLE TARGET OURS... -- PEER...
# Runs the two commands by turns. Each prints one cost, in $unit (default ns). The ratio is the
# peer's over ours, taken within each round since a shared machine's speed drifts between them. A
# row whose median ratio falls short of TARGET is marked. A TARGET of 0 is none.
compare() {
  local title=$1 target=$2 ours=() peer=() our_costs=() peer_costs=() ratios=() round
  shift 2
  while [[ $1 != -- ]]; do ours+=("$1") && shift; done
  peer=("${@:2}")
  for ((round = 0; round < OFFLOAD_BENCH_ROUNDS; round++)); do
    our_costs+=("$("${ours[@]}")")
    peer_costs+=("$("${peer[@]}")")
    ratios+=("$(awk "BEGIN { print ${peer_costs[-1]} / ${our_costs[-1]} }")")
  done
  awk -v title="$title" -v target="$target" -v unit="${unit:-ns}" '
    function cost(median, spread,  u) {
      u = unit
      if (u == "ns" && median >= 1e6) { median /= 1e6; u = "ms" }
      if (u == "ns" && median >= 1e3) { median /= 1e3; u = "us" }
      return sprintf("%.1f %s +-%2.0f%%", median, u, spread)
    }
    { ratio = $5
      printf "%-58s %17s %17s %7.2fx %6s%s\n", title, cost($1, $2), cost($3, $4), ratio,
        target ? target "x" : "", ratio < target ? "  SHORT" : "" }
  ' <<<"$(median_and_spread "${our_costs[@]}") $(median_and_spread "${peer_costs[@]}") \
    $(median_and_spread "${ratios[@]}")"
}

median_and_spread() {
  printf '%s\n' "$@" | sort -g | awk '
    { cost[NR] = $1 }
    END { median = cost[int((NR + 1) / 2)]; quarter = int((NR + 3) / 4)
          print median, 50 * (cost[NR + 1 - quarter] - cost[quarter]) / median }'
}

#!/usr/bin/env bash
# What --hash costs beside memcpy, and the speed and memory of `offload report`.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=scripts/lib/compare.sh
source "$root/scripts/lib/compare.sh"

install_packages time
install_project
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
for program in hashing solver; do
  cc -O2 "$root/benches/trace/$program.c" -I"$build/prefix/include" -L"$build/prefix/lib" \
    -Wl,-rpath,"$build/prefix/lib" -loffload -o $program
done

hashed() { rm -f t.json && OFFLOAD_TRACE=t.json OFFLOAD_TRACE_HASH=1 "$@"; }

for size in 64K 1M 64M; do
  bytes=$(numfmt --from=iec $size)
  compare "--hash of a copy of ${size}iB: memcpy" "$([[ $size == 64K ]] && echo 0 || echo 0.8)" \
    hashed ./hashing hash "$bytes" -- hashed ./hashing memcpy "$bytes"
done

# These have no peer. The trace of 10 million records takes 4 GB of the disk for two minutes.
for millions in 1 10; do
  hashed ./solver ${millions}000000
  for _ in {1..5}; do
    command time -a -o cost -f '%e %M' "$build/prefix/bin/offload" report t.json >summary
    grep -q 'sent again' summary
  done
  sort -g cost | awk -v millions=$millions '
    { rate[NR] = millions * 1e6 / $1; if ($2 / 1024 > mib) mib = $2 / 1024 }
    END { printf "%-58s %d records/s (%d to %d; target 500000), %d MiB (limit 160)%s\n",
      "offload report, " millions " million records, 5 runs", rate[3], rate[5], rate[1], mib,
      rate[3] < 5e5 || (mib > 160) ? "  SHORT" : "" }'
  rm cost
done

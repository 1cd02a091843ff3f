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
  compare "--hash of a copy of ${size}iB: memcpy" 0.8 \
    hashed ./hashing hash "$bytes" -- hashed ./hashing memcpy "$bytes"
done

# These have no peer. The trace of 10 million records takes 4 GB of the disk for a minute.
for millions in 1 10; do
  hashed ./solver ${millions}000000
  command time -o cost -f '%e %M' "$build/prefix/bin/offload" report t.json >summary
  grep -q 'sent again' summary
  awk -v millions=$millions '{
    rate = millions * 1e6 / $1; mib = $2 / 1024
    printf "%-58s %10d records/s (target 500000), %d MiB (limit 160)%s\n",
      "offload report, " millions " million records, one run", rate, mib,
      rate < 5e5 || (mib > 160) ? "  SHORT" : "" }' cost
done

# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# The other folders' programs give their usual results under the sanitizer.

# is_clean SOURCE...   Each has no finding.
is_clean() {
  local source
  for source; do
    as=program build "../$source"
    run_sanitized ./program
  done
}

# warns_only SOURCE KIND...   The program checks that data is not copied, so those warnings are true.
warns_only() {
  as=program build "../$1"
  sanitize --fail-on-warning --silence "$(IFS=, && echo "${*:2}")" -- ./program
  same 0 "$status"
}

# ON: ours 22
test_c() {
  is_clean kernels/{arguments,dependences,teams}.c mapping/{globals.c,objects.cpp,threads.c} routines/routines.c
  warns_only mapping/mapping.c stale_read lost_result
  warns_only mapping/strided.c never_unmapped
}

test_fortran() {
  is_clean fortran/{nowait,reductions}.f90
  warns_only fortran/arrays.f90 stale_read lost_result
  warns_only fortran/storage.f90 lost_result
}

! Reductions at each level of parallelism, and loops with each width of index.

! ON: ours 22 host cuda hip
! RUN: build
! RUN: run_profiled KMP_TEAMS_THREAD_LIMIT=16 ./reductions
! RUN: expect 5 '^profiler kernel .* status=0 .* name=__omp_offloading_'

program reductions
  implicit none
  integer :: round, total, most, i
  integer(2) :: short
  integer(8) :: long, long_total
  real(8) :: factorial

  do round = 1, 2
    total = round
    !$omp target teams distribute parallel do num_teams(4) reduction(+: total)
    do i = 1, 100
      total = total + i
    end do
    if (total /= 5050 + round) error stop 'teams and threads'
  end do

  most = 0
  total = 0
  !$omp target teams distribute num_teams(3) reduction(max: most) reduction(+: total)
  do short = 1_2, 50_2
    most = max(most, mod(short * 7, 50))
    total = total + 1
  end do
  if (most /= 49 .or. total /= 50) error stop 'teams'

  factorial = 1
  !$omp target parallel do num_threads(3) reduction(*: factorial) map(tofrom: factorial)
  do i = 10, 1, -1
    factorial = factorial * i
  end do
  if (factorial /= 3628800) error stop 'threads'

  long_total = 0
  !$omp target teams distribute parallel do num_teams(2) reduction(+: long_total)
  do long = 2_8**33, 2_8**33 + 9
    long_total = long_total + long
  end do
  if (long_total /= 10 * 2_8**33 + 45) error stop 'an index of 8 bytes'
end program

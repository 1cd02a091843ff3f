! Chains of nowait regions that only their dependences keep in order.

! ON: ours 22 host cuda hip
! RUN: build
! RUN: run_profiled ./nowait
! RUN: expect 20 '^profiler kernel .* status=0 .* name=__omp_offloading_'

program nowait
  implicit none
  integer :: left(1000), right(1000), link, i

  left = 0
  right = 0
  do link = 1, 10
    !$omp target teams distribute parallel do map(tofrom: left) nowait depend(inout: left)
    do i = 1, 1000
      left(i) = left(i) * 2 + 1
    end do
    !$omp target map(to: left) map(tofrom: right) nowait depend(in: left) depend(inout: right)
    right(1000) = right(1000) + left(1000)
    !$omp end target
  end do
  !$omp taskwait
  if (any(left /= 1023) .or. right(1000) /= 2036) error stop 'the order of the regions'
end program

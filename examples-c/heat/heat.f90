! Heat spreads along a rod. The rod stays on the device, and only its total comes back in each step.
! docs/compilers.md shows how to build and run it.

program heat
  implicit none
  integer, parameter :: cells = 100000, steps = 100
  real(8), allocatable :: old(:), new(:)
  real(8) :: total
  integer :: step, i

  allocate (old(0:cells + 1), new(cells), source=0d0)
  old(cells / 2) = 1000

  !$omp target data map(tofrom: old) map(alloc: new)
  do step = 1, steps
    !$omp target teams distribute parallel do
    do i = 1, cells
      new(i) = (old(i - 1) + 2 * old(i) + old(i + 1)) / 4
    end do

    total = 0
    !$omp target teams distribute parallel do reduction(+: total)
    do i = 1, cells
      old(i) = new(i)
      total = total + new(i)
    end do
  end do
  !$omp end target data

  print '(a, f0.2, a, f0.2)', 'peak ', maxval(old), ', total ', total
end program

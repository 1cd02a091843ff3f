! Prints the time of a parallel loop on all threads, as a percentage of its time on one.
! speed_up.c has the same loop.

program speed_up
  use omp_lib
  implicit none
  integer, parameter :: cells = 200000, rounds = 10
  real(8) :: values(cells)

  print '(f0.2)', 100 * least_time(omp_get_max_threads()) / least_time(1)

contains

  real(8) function least_time(threads)
    integer, value :: threads
    integer :: round, i
    real(8) :: start

    least_time = huge(start)
    do round = 1, rounds
      values = 0
      start = omp_get_wtime()
      !$omp target teams distribute parallel do thread_limit(threads) map(from: values)
      do i = 1, cells
        values(i) = exp(sin(real(i, 8))) + log(real(i, 8))
      end do
      least_time = min(least_time, omp_get_wtime() - start)
      if (abs(values(1) - 2.3198d0) > 1d-3 .or. values(cells) < 12) error stop 'a wrong result'
    end do
  end function
end program

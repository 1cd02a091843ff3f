! A host device gives a region the teams and threads that it asks for. The settings lift libomp's
! own limit, which is the number of cores.

! ON: ours 22
! RUN: build
! RUN: run KMP_TEAMS_THREAD_LIMIT=64 OMP_NUM_THREADS=4 OMP_NUM_TEAMS=2 ./teams 3
! RUN: expect 0 .

! Whatever the linker and the order of the libraries, the program keeps libomp's own routines.
! ON: ours 22
! RUN: for linker in bfd lld; do
! RUN:   build -fuse-ld=$linker -lomptarget
! RUN:   run KMP_TEAMS_THREAD_LIMIT=64 OMP_NUM_THREADS=4 OMP_NUM_TEAMS=2 ./teams 3
! RUN: done

program teams
  use omp_lib
  implicit none
  integer :: three

  ! The compiler cannot know this number.
  three = command_argument_count() + 2
  call on_a_device()
  call counts_of_teams()
  call counts_of_threads()
  call shares_of_a_loop()
  call reduction_across_teams()
  call from_threads_of_the_host()

contains

  subroutine on_a_device()
    logical :: is_initial

    !$omp target map(from: is_initial)
    is_initial = omp_is_initial_device()
    !$omp end target
    if (is_initial .or. .not. omp_is_initial_device()) error stop 'omp_is_initial_device'
  end subroutine

  subroutine counts_of_teams()
    integer :: seen(0:5)

    seen = 0
    !$omp target teams num_teams(three) map(tofrom: seen)
    seen(omp_get_team_num()) = seen(omp_get_team_num()) + omp_get_num_teams()
    !$omp end target teams
    if (any(seen /= [3, 3, 3, 0, 0, 0])) error stop 'num_teams'

    seen = 0
    !$omp target teams map(tofrom: seen)
    seen(omp_get_team_num()) = omp_get_num_teams()
    !$omp end target teams
    if (any(seen /= [2, 2, 0, 0, 0, 0])) error stop 'OMP_NUM_TEAMS'

    seen = 0
    !$omp target map(tofrom: seen)
    seen(0) = seen(0) + omp_get_num_teams()
    !$omp end target
    if (seen(0) /= 1) error stop 'a region without teams'
  end subroutine

  subroutine counts_of_threads()
    integer :: threads(2), limit

    !$omp target parallel num_threads(three + 2) map(from: threads)
    if (omp_get_thread_num() == 4) threads(1) = omp_get_num_threads()
    !$omp end target parallel
    if (threads(1) /= 5) error stop 'num_threads'

    !$omp target thread_limit(three) map(from: threads, limit)
    limit = omp_get_thread_limit()
    !$omp parallel num_threads(7)
    if (omp_get_thread_num() == 0) threads(1) = omp_get_num_threads()
    !$omp end parallel
    !$omp parallel if(three < 0)
    if (omp_get_thread_num() == 0) threads(2) = omp_get_num_threads()
    !$omp end parallel
    !$omp end target
    if (limit /= 3 .or. any(threads /= [3, 1])) error stop 'thread_limit on target, or if'
    if (omp_get_thread_limit() == 3) error stop 'the limit outlived its region'

    !$omp target teams num_teams(2) thread_limit(three - 1) map(from: threads)
    !$omp parallel num_threads(7)
    if (omp_get_thread_num() == 0) threads(omp_get_team_num() + 1) = omp_get_num_threads()
    !$omp end parallel
    !$omp end target teams
    if (any(threads /= 2)) error stop 'thread_limit on teams'
  end subroutine

  subroutine shares_of_a_loop()
    integer :: owner(7), i

    !$omp target teams distribute parallel do num_teams(2) thread_limit(2) map(from: owner)
    do i = 1, 7
      owner(i) = omp_get_team_num() * 10 + omp_get_thread_num()
    end do
    if (any(owner /= [0, 0, 1, 1, 10, 10, 11])) error stop 'the shares of teams and threads'

    !$omp target teams distribute parallel do map(tofrom: owner)
    do i = 1, three - 3
      owner(1) = 99
    end do
    if (owner(1) /= 0) error stop 'an empty loop'
  end subroutine

  ! Teams that combined their sums at the same time would lose some. A long array makes them meet.
  subroutine reduction_across_teams()
    integer :: sums(50000), round, i

    sums = 0
    do round = 1, 100
      !$omp target teams distribute parallel do num_teams(4) thread_limit(1) reduction(+: sums)
      do i = 1, 4
        sums = sums + 1
      end do
    end do
    if (any(sums /= 400)) error stop 'a reduction across teams'
  end subroutine

  ! A region's loops and barriers must not bind to the host's team.
  subroutine from_threads_of_the_host()
    integer :: total, i

    !$omp parallel num_threads(2) private(total)
    if (omp_get_thread_num() == 1) then
      total = 0
      !$omp target teams distribute num_teams(1) reduction(+: total)
      do i = 1, 10
        total = total + i
      end do
      if (total /= 55) error stop 'a region within a parallel region'
    end if
    !$omp end parallel
  end subroutine
end program

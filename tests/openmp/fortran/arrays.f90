! Arrays that have a descriptor, and sections. A device's memory is apart from the host's, so each
! copy that is missed or made in vain shows.

! ON: ours 22 host cuda hip
! RUN: build
! RUN: run_profiled ./arrays
! RUN: expect 9 '^profiler kernel .* status=0 .* name=__omp_offloading_'

program arrays
  implicit none
  integer :: grid(4, 3)

  call allocatables()
  call pointers()
  call sections()
  grid = 1
  call assumed_shape(grid(:, 2:3))
  if (any(grid(:, 1) /= 1) .or. any(grid(:, 2) /= 5) .or. any(grid(:, 3) /= 9)) error stop 'assumed shape'

contains

  subroutine allocatables()
    integer, allocatable :: values(:)
    integer :: i, first, length

    allocate (values(-2:5), source=1)
    !$omp target map(tofrom: values) map(from: first)
    first = lbound(values, 1)
    values(5) = 7
    !$omp end target
    if (first /= -2 .or. sum(values) /= 14) error stop 'an allocatable'

    ! The descriptor keeps its address, and describes other data.
    deallocate (values)
    allocate (values(300), source=2)
    !$omp target enter data map(to: values)
    values = 0
    !$omp target teams distribute parallel do
    do i = 1, 300
      values(i) = values(i) + i
    end do
    if (any(values /= 0)) error stop 'data that stays on the device was copied back'
    !$omp target map(from: length)
    length = size(values)
    !$omp end target
    !$omp target exit data map(from: values)
    if (length /= 300 .or. any(values /= [(i + 2, i=1, 300)])) error stop 'a new allocation'
  end subroutine

  subroutine pointers()
    integer, target :: left(4), right(6)
    integer, pointer :: view(:)

    left = 1
    right = 2
    view => left
    !$omp target map(tofrom: view)
    view(2) = 10 + size(view)
    !$omp end target
    if (.not. associated(view, left)) error stop 'the host lost its pointer'
    view => right(3:5)
    !$omp target map(tofrom: view)
    view(1) = 20 + size(view)
    !$omp end target
    if (any(left /= [1, 14, 1, 1]) .or. any(right /= [2, 2, 23, 2, 2, 2])) error stop 'a pointer'
  end subroutine

  subroutine sections()
    integer :: fixed(10), seen, i
    integer, allocatable :: grown(:)

    fixed = [(i, i=1, 10)]
    !$omp target data map(to: fixed(3:8))
    fixed(4:5) = 0
    !$omp target update to(fixed(5:5))
    !$omp target map(alloc: fixed(3:8)) map(from: seen)
    seen = fixed(4) * 10 + fixed(5)
    fixed(7) = 70
    fixed(8) = 80
    !$omp end target
    !$omp target update from(fixed(7:7))
    !$omp end target data
    if (seen /= 40 .or. fixed(7) /= 70 .or. fixed(8) /= 8) error stop 'a section'

    allocate (grown(10), source=1)
    !$omp target map(tofrom: grown(4:6))
    grown(5) = grown(4) + grown(6)
    !$omp end target
    !$omp target map(to: grown(4:6))
    grown(5) = 99
    !$omp end target
    if (grown(5) /= 2 .or. sum(grown) /= 11) error stop 'a section of an allocatable'
  end subroutine

  subroutine assumed_shape(columns)
    integer, intent(inout) :: columns(:, :)
    integer :: i, j

    !$omp target teams distribute parallel do collapse(2) map(tofrom: columns)
    do j = 1, size(columns, 2)
      do i = 1, size(columns, 1)
        columns(i, j) = columns(i, j) + j * size(columns, 1)
      end do
    end do
  end subroutine
end program

! Derived types, module variables and common blocks.

! ON: ours 22 host cuda hip
! RUN: build
! RUN: run_profiled ./storage
! RUN: expect 6 '^profiler kernel .* status=0 .* name=__omp_offloading_'

module physics
  implicit none
  integer :: scale = 2
  !$omp declare target(scale)
  integer, allocatable :: field(:)

  type particles_t
    integer :: count, tag
    integer, allocatable :: mass(:)
  end type

contains

  integer function scaled(value)
    !$omp declare target
    integer, value :: value
    scaled = value * scale
  end function
end module

program storage
  use physics
  implicit none

  call derived_types()
  call modules()
  call common_blocks()

contains

  subroutine derived_types()
    type(particles_t) :: cloud

    cloud%count = 3
    cloud%tag = 1
    allocate (cloud%mass(3), source=5)
    !$omp target map(tofrom: cloud%mass) map(to: cloud%count)
    cloud%mass(cloud%count) = 6
    cloud%count = 0
    !$omp end target
    if (cloud%count /= 3 .or. any(cloud%mass /= [5, 5, 6])) error stop 'members'

    !$omp target map(tofrom: cloud)
    cloud%tag = cloud%mass(3)
    cloud%mass(1) = 4
    !$omp end target
    if (cloud%tag /= 6 .or. any(cloud%mass /= [4, 5, 6])) error stop 'a whole derived type'
  end subroutine

  subroutine modules()
    integer :: before, after

    scale = 3
    !$omp target map(from: before)
    before = scaled(10)
    !$omp end target
    !$omp target update to(scale)
    !$omp target map(from: after)
    after = scaled(10)
    !$omp end target
    if (before /= 20 .or. after /= 30) error stop 'a variable that is declared for the device'

    allocate (field(5), source=1)
    !$omp target map(tofrom: field)
    field(5) = scaled(field(1))
    !$omp end target
    if (any(field /= [1, 1, 1, 1, 3])) error stop 'an allocatable of a module'
  end subroutine

  subroutine common_blocks()
    integer :: width, height, area
    common /box/ width, height, area

    width = 3
    height = 4
    area = 0
    !$omp target map(tofrom: /box/)
    area = width * height
    !$omp end target
    if (area /= 12) error stop 'a common block'
  end subroutine
end program

! Messages and traces name Fortran's variables, files and lines.

! ON: ours 22
! RUN: build
! RUN: run_to_failure ./names overlap
! RUN: filecheck
! RUN: run_directly offload run -q --trace trace.json -- ./names
! RUN: work_in_ranges trace.json >out
! RUN: expect 0 'FIRModule'
! RUN: expect 1 '^kernel,target,.*,26,,.*names.f90$'
! RUN: expect 1 '^transfer,target enter data,.*,18,samples\(1:4\),.*names.f90$'
! RUN: expect_same "the region's variables" grid "$(lines '^transfer,target,' | cut -d, -f5 | sort -u)"

program names
  integer :: samples(8)
  integer, allocatable :: grid(:)
  allocate(grid(100), source=1)
  !$omp target enter data map(to: samples(1:4))
  if (command_argument_count() > 0) then
    ! CHECK: target at {{.*}}names.f90:[[@LINE+1]]: samples(3:6) {{.*}} samples(1:4) {{.*}}names.f90:18
    !$omp target map(tofrom: samples(3:6))
    samples(4) = 1
    !$omp end target
  end if

  !$omp target map(tofrom: grid)
  grid(1) = 2
  !$omp end target
end program

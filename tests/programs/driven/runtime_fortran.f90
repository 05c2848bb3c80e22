! Makes the Fortran runtime keep its units and formats. With an argument, it also leaks.
module sites
contains
  subroutine site_pointer()
    real, pointer, volatile :: values(:)
    allocate(values(100))
  end subroutine

  subroutine site_result(values)
    real, intent(in) :: values(:)
    type box
      real, allocatable :: items(:)
    end type
    type(box), pointer, volatile :: kept
    allocate(kept)
    kept%items = pack(values, values >= 0)
  end subroutine
end module

program app
  use sites
  real, allocatable :: values(:)
  character(40) :: text
  integer :: unit, number
  allocate(values(1000))
  call random_number(values)
  print *, sum(values) > 0
  write(*, '(A, I5)') 'size', size(values)
  write(text, '(I5)') 12
  read(text, *) number
  open(newunit=unit, status='scratch')
  write(unit, '(I5)') number
  close(unit)
  deallocate(values)
  if (command_argument_count() > 0) then
    call site_pointer()
    call site_result([1.0, 2.0])
  end if
end program

rtree_add_tests(
  LABELS unit
  SUITES
    test_container.c
    test_fields.c
)
if(LINUX)
  rtree_add_tests(LABELS unit SUITES test_file.c)
  target_link_options(io_file PRIVATE LINKER:--wrap=fsync)
endif()

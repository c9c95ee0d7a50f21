rtree_add_tests(
  LABELS unit
  SUITES
    test_parallel.c
    test_sort.c
)
if(LINUX)
  rtree_add_tests(LABELS unit SUITES test_cores.c)
  target_link_options(base_cores PRIVATE LINKER:--wrap=sched_getaffinity)
endif()

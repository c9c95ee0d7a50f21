rtree_add_tests(
  LABELS unit
  SUITES
    test_arrow.c
    test_frames.c
)

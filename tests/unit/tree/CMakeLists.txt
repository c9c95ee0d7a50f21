rtree_add_tests(
  LABELS unit
  SUITES
    test_histogram.c
    test_splits.c
    test_traversal.c
)

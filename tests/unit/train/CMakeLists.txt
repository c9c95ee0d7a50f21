rtree_add_tests(
  LABELS unit
  SUITES
    test_boosting.c
)

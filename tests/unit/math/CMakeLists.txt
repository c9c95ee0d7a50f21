rtree_add_tests(
  LABELS unit
  SUITES
    test_distributions.c
    test_elementary.c
    test_linalg.c
    test_random.c
)

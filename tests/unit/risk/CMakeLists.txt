rtree_add_tests(
  LABELS unit
  SUITES
    test_asymptotic.c
    test_empirical.c
    test_exact.c
)

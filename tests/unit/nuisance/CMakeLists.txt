rtree_add_tests(
  LABELS unit
  SUITES
    test_linear_model.c
    test_propensity.c
)

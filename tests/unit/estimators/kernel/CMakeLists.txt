rtree_add_tests(
  LABELS unit
  HELPERS reference.c
  SUITES
    test_bandwidths.c
    test_equivalent_kernel.c
    test_extrapolation.c
    test_hard_inputs.c
    test_scores.c
    test_series.c
    test_sums.c
)

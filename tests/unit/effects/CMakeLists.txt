rtree_add_tests(
  LABELS unit
  HELPERS trials.c
  SUITES
    test_averages.c
    test_forests.c
    test_grf_agreement.c
    test_inference.c
    test_priorities.c
    test_survival_forests.c
    test_tables.c
)

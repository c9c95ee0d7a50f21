rtree_add_tests(
  LABELS statistical
  SUITES
    test_accuracy.c
    test_distributions.c
    test_hard_designs.c
)

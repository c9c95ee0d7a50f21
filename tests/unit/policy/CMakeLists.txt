rtree_add_tests(
  LABELS unit
  SUITES
    test_budgets.c
    test_search.c
    test_trees.c
    test_values.c
  HELPERS experiments.c
)

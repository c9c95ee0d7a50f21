rtree_add_tests(
  LABELS unit
  HELPERS fixtures.c
  SUITES
    test_compiled_trees.c
    test_edge_cases.c
    test_predictor.c
    test_random_forest.c
)

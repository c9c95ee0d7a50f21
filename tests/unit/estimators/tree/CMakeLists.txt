rtree_add_tests(
  LABELS unit
  HELPERS fixtures.c
  SUITES
    test_edge_cases.c
    test_growth.c
    test_inspect.c
    test_pruning.c
    test_scores.c
    test_user_partition.c
)

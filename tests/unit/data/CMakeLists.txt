rtree_add_tests(
  LABELS unit
  SUITES
    test_duplicates.c
    test_labels.c
    test_sparse.c
)

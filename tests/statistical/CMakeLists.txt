rtree_add_tests(
  LABELS statistical
  SUITES
    test_boosted_scores.c
    test_duplicates.c
    test_effect_coverage.c
    test_kernel_coverage.c
    test_score_coverage.c
    test_score_truth.c
    test_tree_truth.c
    test_tuning.c
)

rtree_add_tests(
  LABELS unit
  HELPERS ../effects/trials.c
  SUITES
    test_forests.c
    test_shap_tree.c
)

rtree_add_tests(
  LABELS unit
  HELPERS ../effects/trials.c
  SUITES
    test_panels.c
    test_summaries.c
)

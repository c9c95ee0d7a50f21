rtree_add_tests(
  LABELS unit
  HELPERS ../../forest/fixtures.c
  SUITES
    test_blocks.c
    test_merge.c
    test_sharding.c
)

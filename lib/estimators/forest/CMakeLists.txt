rtree_add_sources(
  memory.c
  merge.c
  report.c
  sharding.c
  weights.c
)

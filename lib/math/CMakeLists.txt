rtree_add_sources(
  distributions.c
  linalg.c
)

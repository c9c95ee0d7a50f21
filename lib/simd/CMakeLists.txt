rtree_add_sources(
  simd.c
)

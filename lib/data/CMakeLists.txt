rtree_add_sources(
  data.c
  matrix.c
  ranks.c
  sample.c
  schema.c
  split_masks.c
)

rtree_add_sources(
  half_samples.c
  quantiles.c
  regression.c
  summary.c
  terms.c
  variance.c
)

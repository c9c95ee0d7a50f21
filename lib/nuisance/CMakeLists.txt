rtree_add_sources(
  auxiliary.c
  censoring.c
  nuisance.c
  propensity.c
  residual_scale.c
  test_set.c
)

rtree_add_sources(
  asymptotic.c
  empirical.c
  exact.c
  quadrature.c
)

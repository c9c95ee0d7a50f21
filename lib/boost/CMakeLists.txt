rtree_add_sources(
  booster.c
  early_stopping.c
  init_basis.c
  init_model.c
  selection.c
)

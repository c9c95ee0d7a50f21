rtree_add_sources(
  dependence.c
  importance.c
  shap.c
  shap_tree.c
)

rtree_add_sources(
  handle.c
  option_table.c
  options.c
)

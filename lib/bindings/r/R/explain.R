# Feature importance, partial dependence and SHAP values.

tabulate_splits <- function(forest, settings) {
  options <- make_options(settings, check_kind(forest, "forest"))
  compute_native("forest_split_frequencies", forest$model, options)
}

variable_importance <- function(forest, decay.exponent = 2, max.depth = 4) {
  settings <- list(importance_decay = decay.exponent, importance_depth = max.depth)
  matrix(tabulate_splits(forest, settings)[, "importance"])
}

split_frequencies <- function(forest, max.depth = 4) {
  unname(t(tabulate_splits(forest, list(importance_depth = max.depth))[, -1, drop = FALSE]))
}

compute_permutation_importance <- function(forest, columns = NULL, ...) {
  arguments <- list(columns = columns, ...)
  table <- call_summary("forest_permutation_importance", forest, arguments, out = TRUE)$out
  names <- get_feature_names(forest$schema)
  `rownames<-`(table, names[find_features(forest$schema, columns %||% names, "columns")])
}

# Returns the rows that an explanation averages over.
get_background <- function(forest, x, arguments, name) {
  check_kind(forest, "forest")
  if (is.null(x)) get_summary_data(forest, arguments) else make_new_data(forest, x, arguments, name)
}

compute_partial_dependence <- function(forest, columns, grid = NULL, newdata = NULL, ...) {
  data <- get_background(forest, newdata, list(...), "newdata")
  schema <- select_features(forest$schema, find_features(forest$schema, columns, "columns"))
  options <- make_options(c(list(columns = columns), drop_roles(list(...))), forest)
  grid <- if (!is.null(grid)) encode_features(grid, schema, "grid")
  values <- compute_native("forest_partial_dependence", forest$model, data, grid, options)
  table <- as.data.frame(values, optional = TRUE)
  indices <- seq_len(schema$count)
  table[indices] <- lapply(indices, \(j) decode_feature(table[[j]], schema, j))
  names(table)[indices] <- schema$names
  structure(table, class = c("rtree_dependence", "data.frame"), feature_count = schema$count)
}

compute_shap <- function(forest, newdata = NULL, background = NULL, ...) {
  data <- get_background(forest, background, list(...), "background")
  options <- make_options(drop_roles(list(...)), forest)
  x <- get_query(forest, newdata)
  outputs <- get_output_names(forest, options)
  size <- (forest$schema$count + 1) * length(outputs) * nrow(x)
  values <- compute_native("forest_shap", forest$model, data, x, options, out = size)
  as_feature_array(values, c(get_feature_names(forest$schema), "(Baseline)"), outputs)
}

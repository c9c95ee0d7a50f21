# Single trees. Node 1 is the root, and the leaves have the highest numbers.

# The flag RTREE_ROW_ESTIMATION.
ROW_ESTIMATION <- 2L

fit_tree <- function(X, Y, score = "mean", ...) {
  fit_model("tree", prepare_fit(X, list(Y = Y, score = score, ...)))
}

fit_grid_tree <- function(X, Y, cuts, score = "mean", ...) {
  fit <- prepare_fit(X, list(Y = Y, score = score, ...))
  if (!is.list(cuts) || is.null(names(cuts)) && length(cuts) != fit$data$schema$count) {
    signal_error(
      "invalid_argument", "cuts must be a named list, or have an element for each feature"
    )
  }
  indices <- find_features(fit$data$schema, names(cuts) %||% seq_along(cuts), "cuts")
  thresholds <- as.double(unlist(lapply(cuts, convert_to_numbers)))
  fit_model("tree", fit, "tree_fit_grid", cbind(rep(indices - 1, lengths(cuts)), thresholds))
}

fit_partition_tree <- function(X, Y, nodes, score = "mean", ...) {
  nodes <- read_numbers(nodes)
  if (NCOL(nodes) < 4) {
    signal_error("invalid_argument", "nodes must have 4 or more columns, got %d", NCOL(nodes))
  }
  is_index <- !seq_len(ncol(nodes)) %in% c(2, 5)
  nodes[, is_index] <- nodes[, is_index] - 1
  fit_model("tree", prepare_fit(X, list(Y = Y, score = score, ...)), "tree_fit_partition", nodes)
}

refit_tree <- function(tree, X, Y, ...) {
  data <- make_new_data(check_kind(tree, "tree"), X, name = "X")
  arguments <- list(Y = Y, ...)
  data <- add_roles(data, arguments, arguments[["score"]] %||% tree$score)
  settings <- normalize_settings(drop_roles(arguments))
  fit <- list(data = data, settings = settings, options = make_options(settings, tree))
  fit_model("tree", fit, "tree_refit", tree$model)
}

compute_pruning_path <- function(X, Y, score = "mean", ...) {
  fit <- prepare_fit(X, list(Y = Y, score = score, ...))
  as_table(compute_native("tree_pruning_path", fit$data, fit$options))
}

count_leaves <- function(tree) {
  get_native("tree_leaves", check_kind(tree, "tree")$model)
}

# Runs a function that gives an index from 0 for each row of the encoded `x`.
predict_indices <- function(name, tree, x, settings = list()) {
  compute_native(name, tree$model, x, make_options(settings, tree), out = nrow(x))
}

predict.rtree_tree <- function(object, newdata = NULL, type = NULL, ...) {
  is_policy <- identical(get_model_options(object)[["partition"]], "policy")
  type <- match.arg(type %||% if (is_policy) "action" else "estimate", c("estimate", "action"))
  if (type == "estimate") {
    return(predict_model(object, newdata, ...))
  }
  actions <- predict_indices("tree_predict_actions", object, get_query(object, newdata), list(...))
  arms <- get_native("tree_schema", object$model)$arms
  if (length(arms) == 0) {
    arms <- as.character(0:count_outputs(object))
  }
  factor(arms[actions + 1], arms)
}

get_leaf_node <- function(tree, newdata, node.id = TRUE) {
  first_leaf <- count_leaves(tree)
  nodes <- first_leaf + predict_indices("tree_apply", tree, get_query(tree, newdata))
  if (check_flag(node.id)) nodes else split(seq_along(nodes), nodes)
}

get_nodes <- function(tree) {
  nodes <- compute_native("tree_nodes", check_kind(tree, "tree")$model)
  indices <- c("column", "left", "right", "parent", "leaf")
  nodes[, indices] <- nodes[, indices] + 1
  nodes[is.nan(nodes)] <- NA
  as.data.frame(nodes, optional = TRUE)
}

get_leaf_boxes <- function(tree) {
  size <- count_leaves(tree) * tree$schema$count
  boxes <- call_native("tree_boxes", tree$model, lower = size, upper = size)
  lapply(boxes[-1], as_row_matrix, tree$schema$count, get_feature_names(tree$schema))
}

get_leaf_intervals <- function(tree, level = 0.95) {
  size <- count_leaves(tree) * count_outputs(tree)
  bounds <- call_native(
    "tree_leaf_intervals", tree$model, check_number(level), lower = size, upper = size
  )
  lapply(bounds[3:4], as_row_matrix, count_outputs(tree), get_output_names(tree))
}

export_tree <- function(tree, format = c("rules", "dot", "json")) {
  compute_native("tree_export", check_kind(tree, "tree")$model, match.arg(format), list())
}

compute_tree_sise <- function(tree) {
  compute_native("tree_sise", check_kind(tree, "tree")$model, out = 1)
}

# Returns the levels of feature `column` that reach `node`, or NULL for a feature without levels.
get_node_levels <- function(tree, node, column) {
  levels <- tree$schema$levels[[column]]
  size <- length(levels) + 1
  flags <- compute_native("tree_node_levels", tree$model, node - 1, column - 1, out = size)
  levels[flags[-size] == 1]
}

# Returns grf's list of nodes. `rows` are the training rows that estimate the leaves.
list_grf_nodes <- function(tree, rows) {
  nodes <- get_nodes(tree)
  leaves <- predict_indices("tree_apply", tree, tree$data$x)[rows] + 1
  leaf_rows <- split(rows, factor(leaves, seq_len(count_leaves(tree))))
  roles <- tree$data$roles[intersect(ROLE_NAMES[c("Y", "W", "Z")], names(tree$data$roles))]
  roles <- roles[vapply(roles, NCOL, 0) == 1]
  names(roles) <- sprintf("avg_%s", names(ROLE_NAMES)[match(names(roles), ROLE_NAMES)])
  lapply(seq_len(nrow(nodes)), function(i) {
    if (is.na(nodes$column[[i]])) {
      samples <- leaf_rows[[nodes$leaf[[i]]]]
      leaf_stats <- vapply(roles, \(values) mean(values[samples]), 0)
      return(list(is_leaf = TRUE, samples = samples, leaf_stats = leaf_stats))
    }
    drop_nulls(list(
      is_leaf = FALSE, split_variable = nodes$column[[i]], split_value = nodes$threshold[[i]],
      send_missing_left = nodes$missing_right[[i]] == 0, left_child = nodes$left[[i]],
      right_child = nodes$right[[i]],
      left_levels = get_node_levels(tree, nodes$left[[i]], nodes$column[[i]])
    ))
  })
}

get_tree <- function(forest, index, stage = 1) {
  data <- get_training_data(check_kind(forest, "forest"))
  index <- check_integer(index, get_native("forest_trees", forest$model)) - 1
  options <- make_options(list(stage = stage), forest)
  model <- compute_native("forest_tree", forest$model, data, index, options)
  usages <- compute_native("forest_get_row_usage", forest$model, data, index, out = nrow(data$x))
  tree <- create_model_object(model, "tree", forest$schema, data, forest$num.threads)
  tree$drawn_samples <- which(usages != 0)
  tree$num_samples <- length(tree$drawn_samples)
  tree$columns <- get_feature_names(forest$schema)
  tree$has.missing.values <- anyNA(data$x)
  tree$nodes <- list_grf_nodes(tree, which(bitwAnd(usages, ROW_ESTIMATION) != 0))
  tree
}

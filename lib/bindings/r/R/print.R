# print(), summary() and tidy() for models.

MAX_PRINTED_FEATURE_COUNT <- 20

describe_model <- function(object) {
  row_count <- get_native(paste0(object$kind, "_rows"), object$model)
  size <- switch(object$kind,
    tree = sprintf(", %.0f leaves", count_leaves(object)),
    kernel = "",
    forest = {
      tree_count <- get_native("forest_trees", object$model)
      round_count <- get_native("forest_stages", object$model)
      if (round_count == 1) {
        sprintf(", %.0f trees", tree_count)
      } else {
        sprintf(", %.0f boosters of up to %.0f rounds", tree_count, round_count)
      }
    }
  )
  sprintf(
    "rtree %s (score %s): %.0f rows, %d features%s", object[["type"]] %||% object$kind,
    object$score, row_count, object$schema$count, size
  )
}

get_named_importance <- function(forest, ...) {
  stats::setNames(c(variable_importance(forest, ...)), get_feature_names(forest$schema))
}

get_largest_values <- function(values) {
  utils::head(sort(values, decreasing = TRUE), MAX_PRINTED_FEATURE_COUNT)
}

print.rtree_model <- function(x, ...) {
  cat(describe_model(x), "\n", sep = "")
  if (x$kind == "tree") {
    cat(export_tree(x))
  }
  invisible(x)
}

print.rtree_forest <- function(x, decay.exponent = 2, max.depth = 4, ...) {
  cat(describe_model(x), "\nVariable importance:\n", sep = "")
  print(round(get_largest_values(get_named_importance(x, decay.exponent, max.depth)), 3))
  invisible(x)
}

has_average_effect <- function(forest) {
  forest$score %in% TREATMENT_SCORES && (!is.null(forest$data) || inherits(forest, "rtree_panel"))
}

tidy.rtree_forest <- function(x, conf.level = 0.95, conf.int = TRUE, ...) {
  if (!has_average_effect(x)) {
    importance <- get_named_importance(x)
    return(data.frame(term = names(importance), importance = unname(importance)))
  }
  table <- tidy(tabulate_average_effects(x, list(confidence = conf.level, ...)))
  if (check_flag(conf.int)) table else table[!startsWith(names(table), "conf.")]
}

tidy.rtree_tree <- function(x, ...) {
  nodes <- get_nodes(x)
  feature <- get_feature_names(x$schema)[nodes$column]
  cbind(node = seq_len(nrow(nodes)), feature, tidy.rtree_table(nodes[-1]))
}

tidy.rtree_kernel <- function(x, newdata = NULL, conf.level = 0.95, ...) {
  fields <- predict_matrices(x, newdata, list(...), TRUE)
  options <- make_options(list(confidence = conf.level, ...), x)
  bounds <- predict_arrays(x, newdata, options, TRUE, "_interval")
  data.frame(
    row = c(row(bounds[[1]])), term = get_output_names(x, options)[col(bounds[[1]])],
    estimate = c(fields$predictions), std.error = sqrt(c(fields$variance.estimates)),
    conf.low = c(bounds[[1]]), conf.high = c(bounds[[2]])
  )
}

list_forest_sections <- function(forest, ...) {
  # A section that the data cannot give, for example for lack of overlap, shows the reason.
  try_section <- function(section) {
    tryCatch(section, rtree_invalid_data = conditionMessage, rtree_unsupported = conditionMessage)
  }
  has_calibration <- !is.null(forest$data) && count_outputs(forest) == 1 &&
    forest$score %in% c("mean", "causal")
  drop_nulls(list(
    "Average effect" = if (has_average_effect(forest)) {
      try_section(tabulate_average_effects(forest, list(...)))
    },
    "Calibration" = if (has_calibration) try_section(attr(test_calibration(forest), "table")),
    "Variable importance" = get_largest_values(get_named_importance(forest))
  ))
}

summary.rtree_model <- function(object, ...) {
  sections <- switch(object$kind,
    forest = list_forest_sections(object, ...),
    tree = list(Nodes = tidy(object)),
    kernel = if (!is.null(object$data)) list(Bandwidths = summary(get_bandwidths(object)))
  )
  structure(as.list(sections), class = "rtree_summary", title = describe_model(object))
}

print.rtree_summary <- function(x, digits = 3, ...) {
  cat(attr(x, "title"), "\n", sep = "")
  for (name in names(x)) {
    cat("\n", name, ":\n", sep = "")
    if (is.character(x[[name]]) && !is.table(x[[name]])) {
      writeLines(strwrap(x[[name]]))
    } else {
      print(x[[name]], digits = digits, ...)
    }
  }
  invisible(x)
}

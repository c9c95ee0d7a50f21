# Rank-weighted average treatment effects.

# Returns a matrix with a named column for each rule, and a row for each row of the data.
read_priorities <- function(priorities, row_count, subset) {
  rank_levels <- function(rule) if (is.factor(rule)) as.double(rule) else rule
  rules <- if (is.list(priorities)) lapply(priorities, rank_levels) else rank_levels(priorities)
  priorities <- as.matrix(read_numbers(rules, "priorities"))
  colnames(priorities) <- get_unique_names(priorities) %||%
    if (ncol(priorities) == 1) "priorities" else paste0("V", seq_len(ncol(priorities)))
  expand_subset_rows(priorities, subset, row_count, "priorities")
}

estimate_rank_effect <- function(forest, priorities, target, arguments) {
  row_count <- nrow(get_training_data(forest)$x)
  priorities <- read_priorities(priorities, row_count, arguments[["subset"]])
  tables <- call_summary(
    "forest_rank_effect", forest, arguments, priorities,
    summary = TRUE, curve = TRUE
  )
  rules <- c(colnames(priorities), paste(colnames(priorities), collapse = " - "))
  summary <- tables$summary[startsWith(rownames(tables$summary), tolower(target)), ]
  rownames(summary) <- paste(rules[summary$rule], "|", target)
  summary$rule <- NULL
  curve <- tables$curve
  structure(
    list(
      estimate = summary$estimate, std.err = summary$std_error, target = rownames(summary),
      TOC = data.frame(
        estimate = curve$estimate, std.err = curve$std_error, q = curve$fraction,
        priority = rules[curve$rule]
      )
    ),
    class = c("rtree_rank_effect", "rank_average_treatment_effect"), table = summary, curve = curve
  )
}

rank_average_treatment_effect <- function(
  forest, priorities, target = c("AUTOC", "QINI"), q = NULL, R = NULL, subset = NULL,
  debiasing.weights = NULL, compliance.score = NULL, num.trees.for.weights = NULL, ...
) {
  arguments <- c(list(fractions = q, replicates = R), translate_grf_arguments(5))
  estimate_rank_effect(check_kind(forest, "forest"), priorities, match.arg(target), arguments)
}

rank_average_treatment_effect.fit <- function(
  DR.scores, priorities, target = c("AUTOC", "QINI"), q = NULL, R = NULL, sample.weights = NULL,
  clusters = NULL, ...
) {
  row_count <- NROW(DR.scores)
  # With debiasing weights of 0 the library's scores equal tau.hat, whatever Y and W are.
  data <- make_featureless_data(row_count, list(
    Y = DR.scores, W = seq_len(row_count) %% 2, Y.hat = 0, W.hat = 0.5, tau.hat = DR.scores,
    debiasing.weights = numeric(row_count), sample.weights = sample.weights, clusters = clusters
  ))
  arguments <- list(
    score = "causal", duplicates = "independent", fractions = q, replicates = R, ...
  )
  forest <- structure(list(data = data, score = "causal"), class = "rtree_forest")
  estimate_rank_effect(forest, priorities, match.arg(target), arguments)
}

print.rtree_rank_effect <- function(x, ...) {
  print(list2DF(unclass(x)[c("estimate", "std.err", "target")]), row.names = FALSE, ...)
  invisible(x)
}

tidy.rtree_rank_effect <- tidy.rtree_coefficients

confint.rtree_rank_effect <- confint.rtree_coefficients

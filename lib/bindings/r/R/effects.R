# Summaries of treatment effects.

# Returns the forest's training data with the roles among `arguments`, such as subset. An
# assignment such as forest$W.hat <- ... replaces that nuisance estimate.
get_summary_data <- function(forest, arguments) {
  forest <- unclass(forest)
  data <- get_training_data(forest)
  arguments <- drop_nulls(arguments)
  for (name in names(forest$nuisances)) {
    if (!identical(forest[[name]], forest$nuisances[[name]])) {
      arguments[[name]] <- arguments[[name]] %||% forest[[name]]
    }
  }
  for (name in find_present_names(arguments, c("debiasing.weights", "compliance.score"))) {
    values <- as.matrix(read_numbers(arguments[[name]], name))
    arguments[[name]] <- expand_subset_rows(values, arguments[["subset"]], nrow(data$x), name)
  }
  add_roles(data, arguments, forest$score)
}

# The functions that summarize the one output that the option `output` selects.
ONE_OUTPUT_SUMMARIES <- c(
  "forest_group_effects", "forest_linear_projection", "forest_rank_effect", "forest_calibration",
  "forest_estimate_target_effect", "forest_compute_sensitivity", "forest_benchmark_confounding"
)

check_output_selection <- function(forest, output) {
  if (is.null(output) && !is.null(forest$model) && count_outputs(forest) > 1) {
    signal_error(
      "invalid_argument", "the forest has the outputs %s; select one, as in output = 1",
      toString(get_output_names(forest), width = 200)
    )
  }
}

# Runs a function whose arguments are the forest, its training data, the options and then `...`.
# `.arguments` holds roles and options. Outputs that are matrices become tables.
call_summary <- function(.name, .forest, .arguments, ...) {
  check_kind(.forest, "forest")
  if (.name %in% ONE_OUTPUT_SUMMARIES) {
    check_output_selection(.forest, .arguments[["output"]])
  }
  options <- make_options(drop_roles(.arguments), .forest)
  results <- call_native(.name, .forest$model, get_summary_data(.forest, .arguments), options, ...)
  lapply(results[nzchar(names(results))], \(r) if (is.matrix(r)) as_table(r, options) else r)
}

# Returns a table of the average effect, with a row for each output.
tabulate_average_effects <- function(forest, arguments) {
  if (inherits(forest, "rtree_panel")) {
    options <- make_options(arguments, forest)
    table <- compute_native("panel_estimate_average_effect", forest$moments, options)
    return(as_table(`rownames<-`(table, "effect"), options))
  }
  tabulate_output <- function(output) {
    arguments$output <- output
    call_summary("forest_group_effects", forest, arguments, NULL, out = TRUE, NULL)$out
  }
  names <- get_output_names(forest)
  table <- do.call(rbind, lapply(seq_along(names), tabulate_output))
  table$group <- NULL
  `rownames<-`(table, names)
}

average_treatment_effect <- function(
  forest, target.sample = c("all", "treated", "control", "overlap", "compliers"),
  method = c("AIPW", "TMLE"), subset = NULL, debiasing.weights = NULL, compliance.score = NULL,
  num.trees.for.weights = NULL, ...
) {
  check_kind(forest, "forest")
  if (inherits(forest, "rtree_panel")) {
    is_treated <- missing(target.sample) || identical(target.sample, "treated")
    arguments <- translate_grf_arguments(3)
    if (!is_treated || !missing(method) || length(drop_roles(arguments)) < length(arguments)) {
      signal_error("unsupported", "a panel forest has only the effect on all the treated rows")
    }
    table <- tabulate_average_effects(forest, arguments)
    return(c(estimate = table$estimate, std.err = table$std_error))
  }
  arguments <- c(
    list(population = match.arg(target.sample), average_estimator = tolower(match.arg(method))),
    translate_grf_arguments(3)
  )
  count <- count_outputs(forest)
  result <- call_summary(
    "forest_average_effect", forest, arguments, estimate = count, std.err = count
  )
  if (has_effect_array(forest)) {
    names <- get_effect_dimnames(forest)
    labels <- expand.grid(contrast = names[[2]], outcome = names[[3]], stringsAsFactors = FALSE)
    data.frame(result, labels, row.names = make.unique(labels$contrast))
  } else if (count > 1) {
    data.frame(result, row.names = get_output_names(forest))
  } else {
    unlist(result)
  }
}

get_scores <- function(
  forest, subset = NULL, debiasing.weights = NULL, compliance.score = NULL,
  num.trees.for.weights = NULL, drop = FALSE, ...
) {
  arguments <- translate_grf_arguments(1)
  arguments$drop <- NULL
  row_count <- nrow(get_training_data(check_kind(forest, "forest"))$x)
  count <- count_outputs(forest)
  scores <- call_summary("forest_effect_scores", forest, arguments, out = row_count * count)$out
  scores <- as_row_matrix(scores, count)
  if (!is.null(subset)) {
    scores <- scores[find_subset_rows(subset, row_count), , drop = FALSE]
  }
  if (has_effect_array(forest)) {
    scores <- as_effect_array(scores, forest)
  }
  if (check_flag(drop) || !has_effect_array(forest)) base::drop(scores) else scores
}

# Returns data for `covariates`, which have a row for each training row or each row of `subset`.
read_covariates <- function(forest, covariates, subset) {
  row_count <- nrow(get_training_data(check_kind(forest, "forest"))$x)
  data <- make_data(covariates, "A")
  data$schema$names <- data$schema$names %||% paste0("A", seq_len(data$schema$count))
  data$x <- expand_subset_rows(data$x, subset, row_count, "A")
  data
}

convert_covariance_type <- function(vcov.type) {
  tolower(match.arg(vcov.type, c("HC0", "HC1", "HC2", "HC3")))
}

best_linear_projection <- function(
  forest, A = NULL, subset = NULL, debiasing.weights = NULL, compliance.score = NULL,
  num.trees.for.weights = NULL, vcov.type = "HC3", target.sample = c("all", "overlap"), ...
) {
  arguments <- translate_grf_arguments(2)
  arguments[c("vcov.type", "target.sample")] <- NULL
  arguments$covariance <- convert_covariance_type(vcov.type)
  arguments$population <- match.arg(target.sample)
  table <- if (is.null(A)) {
    call_summary("forest_group_effects", forest, arguments, NULL, out = TRUE, NULL)$out
  } else {
    covariates <- read_covariates(forest, A, subset)
    call_summary("forest_linear_projection", forest, arguments, covariates, out = TRUE)$out
  }
  table[c("group", "rows")] <- NULL
  rownames(table)[[1]] <- "(Intercept)"
  title <- sprintf("Best linear projection of the effect, with %s standard errors", vcov.type)
  as_coefficients(table, title, "Pr(>|t|)")
}

test_calibration <- function(forest, vcov.type = "HC3", ...) {
  arguments <- list(covariance = convert_covariance_type(vcov.type), ...)
  table <- call_summary("forest_calibration", forest, arguments, out = TRUE)$out
  rownames(table) <- paste0(rownames(table), ".forest.prediction")
  title <- sprintf("Out-of-bag calibration, with %s standard errors and one-sided tests", vcov.type)
  as_coefficients(table, title, "Pr(>t)")
}

estimate_group_effects <- function(forest, groups, ...) {
  groups <- read_factor(groups, "groups")
  tables <- call_summary(
    "forest_group_effects", forest, list(...), as.double(groups),
    effects = TRUE, differences = TRUE
  )
  name_groups <- function(codes) levels(groups)[codes]
  rownames(tables$effects) <- name_groups(tables$effects$group)
  pairs <- paste(name_groups(tables$differences$group), "-", name_groups(tables$differences$versus))
  rownames(tables$differences) <- c("all equal", pairs[-1])
  tables$effects$group <- NULL
  tables$differences[c("group", "versus")] <- NULL
  tables
}

compute_overlap <- function(forest, ...) {
  call_summary("forest_overlap", forest, list(...), out = TRUE)$out
}

compute_balance <- function(forest, A = NULL, ...) {
  covariates <- if (!is.null(A)) read_covariates(forest, A, list(...)[["subset"]])
  call_summary("forest_balance", forest, list(...), covariates, out = TRUE)$out
}

test_instrument_strength <- function(forest, ...) {
  call_summary("forest_instrument_strength", forest, list(...), out = TRUE)$out
}

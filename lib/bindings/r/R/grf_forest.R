# A forest with the fields of grf's.

OUT_OF_BAG_FIELDS <- c("predictions", "debiased.error", "excess.error")

fit_grf_forest <- function(type, score, x, arguments) {
  has_predictions <- arguments[["compute.oob.predictions"]] %||% (type != "ll_regression_forest")
  check_flag(has_predictions, "compute.oob.predictions")
  fit <- prepare_fit(x, c(translate_growth_arguments(arguments, score), score = score))
  check_single_columns(type, fit$data$roles)
  if (type == "ll_regression_forest" && is.null(fit$settings[["linear_columns"]])) {
    fit$settings$linear_columns <- find_linear_features(fit$data)
    fit$options <- make_options(fit$settings, fit$data)
  }
  forest <- fit_model("forest", fit)
  class(forest) <- c(class(forest), type)
  originals <- arguments[find_present_names(arguments, c("Y", "W", "Z", "D"))]
  forest[paste0(c("X", names(originals)), ".orig")] <- c(list(x), originals)
  forest$type <- type
  forest$seed <- fit$options$seed
  forest$sample.weights <- arguments[["sample.weights"]]
  forest$clusters <- fit$data$roles[["cluster"]] %||% numeric()
  forest$equalize.cluster.weights <- isTRUE(fit$settings[["equalize_clusters"]])
  forest$has.missing.values <- anyNA(fit$data$x)
  add_model_fields(forest, has_predictions)
}

check_single_columns <- function(type, roles) {
  alternative <- switch(type,
    regression_forest = ,
    ll_regression_forest = ,
    boosted_regression_forest = "multi_regression_forest()",
    causal_forest = "lm_forest()",
    instrumental_forest = "fit_forest(score = \"instrumental\")"
  )
  column_count <- max(NCOL(roles[["outcome"]]), NCOL(roles[["treatment"]]))
  if (!is.null(alternative) && column_count > 1) {
    signal_error(
      "invalid_data", "%s() requires an outcome and a treatment of 1 column, got %d; use %s", type,
      column_count, alternative
    )
  }
}

# A local linear fit cannot use unordered levels or missing values.
find_linear_features <- function(data) {
  is_categorical <- (data$schema$kinds %||% 0) == COLUMN_KINDS[["factor"]]
  missing_counts <- if (anyNA(data$x)) Matrix::colSums(is.na(data$x)) else numeric(ncol(data$x))
  which(!is_categorical & missing_counts == 0)
}

# Adds the fields that depend on forest$model.
add_model_fields <- function(forest, has_predictions) {
  options <- get_model_options(forest)
  forest$nuisances <- get_nuisances(forest)
  forest[names(forest$nuisances)] <- forest$nuisances
  forest$ci.group.size <- options[["group_size"]] %||% 2
  forest$horizon <- options[["horizon"]]
  if (forest$score == "survival") {
    forest$failure.times <- compute_native("forest_survival_times", forest$model)
  } else if (forest$score == "probability") {
    forest$class.names <- get_role_labels(forest, "outcome")
    forest$num.classes <- length(forest$class.names)
  } else if (forest$score == "quantile") {
    forest$quantiles.orig <- options[["quantiles"]] %||% c(0.1, 0.5, 0.9)
  }
  forest[OUT_OF_BAG_FIELDS] <- NULL
  if (has_predictions) {
    fields <- predict_out_of_bag(forest, list())
    forest[names(fields)] <- fields
  }
  forest
}

get_role_labels <- function(forest, role) {
  codes <- get_training_data(forest)$roles[[role]]
  attr(codes, "labels") %||% as.character(0:max(codes))
}

get_role_column_names <- function(forest, role, prefix) {
  values <- forest$data$roles[[role]]
  get_unique_names(values) %||% paste0(prefix, ".", seq_len(NCOL(values)))
}

# Returns those of Y.hat, W.hat and Z.hat that the score has, in grf's shapes.
get_nuisances <- function(forest) {
  if (!forest$score %in% TREATMENT_SCORES) {
    return(list())
  }
  get_fit <- function(name) compute_native("forest_centring", forest$model, ROLE_NAMES[[name]])
  names <- c("Y.hat", "W.hat", if (forest$score == "instrumental") "Z.hat")
  fits <- sapply(names, get_fit, simplify = FALSE)
  if (!has_effect_array(forest)) {
    return(lapply(fits, drop))
  }
  colnames(fits$Y.hat) <- get_role_column_names(forest, "outcome", "Y")
  if (forest$score == "multi_arm") {
    fits$W.hat <- cbind(1 - rowSums(fits$W.hat), fits$W.hat)
    colnames(fits$W.hat) <- get_role_labels(forest, "treatment")
  } else {
    colnames(fits$W.hat) <- get_role_column_names(forest, "treatment", "W")
  }
  fits
}

# Whether results are arrays of rows x contrasts x outcomes.
has_effect_array <- function(forest) {
  inherits(forest, c("multi_arm_causal_forest", "lm_forest"))
}

get_effect_dimnames <- function(forest) {
  contrasts <- colnames(forest$nuisances$W.hat)
  if (forest$score == "multi_arm") {
    contrasts <- paste(contrasts[-1], "-", contrasts[[1]])
  }
  list(NULL, contrasts, colnames(forest$nuisances$Y.hat))
}

# `values` is rows x outputs.
as_effect_array <- function(values, forest) {
  names <- get_effect_dimnames(forest)
  array(values, c(nrow(values), lengths(names[-1])), names)
}

merge_forests <- function(forest_list, compute.oob.predictions = TRUE) {
  if (!is.list(forest_list) || is.object(forest_list) || length(forest_list) == 0) {
    signal_error("invalid_argument", "forest_list must be a list of 1 or more forests")
  }
  lapply(forest_list, check_kind, "forest", "each element of forest_list")
  forest <- forest_list[[1]]
  seeds <- vapply(forest_list, \(f) get_model_options(f)[["seed"]] %||% NA_real_, 0)
  forest$model <- if (length(unique(seeds)) == 1) {
    compute_native("forest_merge", lapply(forest_list, `[[`, "model"))
  } else {
    extend_by_forests(forest, forest_list[-1])
  }
  check_flag(compute.oob.predictions)
  if (is.null(forest$type)) forest else add_model_fields(forest, compute.oob.predictions)
}

# A model has one seed and one set of nuisance estimates, so it cannot hold the trees of `others`.
# It grows as many further trees instead.
extend_by_forests <- function(forest, others) {
  get_identity <- function(f) {
    keys <- sort(setdiff(names(f$settings), c("seed", "trees", "threads")))
    list(type = class(f), data = get_training_data(f), options = f$settings[keys])
  }
  expected <- get_identity(forest)
  for (index in seq_along(others)) {
    is_equal <- mapply(identical, expected, get_identity(others[[index]]))
    if (!all(is_equal)) {
      signal_error(
        "invalid_argument",
        "forests 1 and %d differ in their %s; only seed and num.trees may differ",
        index + 1, names(expected)[!is_equal][[1]]
      )
    }
  }
  tree_count <- sum(vapply(others, \(f) get_native("forest_trees", f$model), 0))
  compute_native("forest_extend", forest$model, forest$data, tree_count, make_options(NULL, forest))
}

get_forest_weights <- function(forest, newdata = NULL, num.threads = NULL, ...) {
  data <- get_training_data(check_kind(forest, "forest"))
  x <- if (!is.null(newdata)) encode_features(newdata, forest$schema)
  options <- make_options(list(threads = num.threads, ...), forest)
  as_weight_matrix(compute_native("forest_weights", forest$model, data, x, options))
}

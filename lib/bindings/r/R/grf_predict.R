# predict() for forests. Each type has a function with the parameters of grf's method.

predict.rtree_forest <- function(object, newdata = NULL, ...) {
  predict_type <- switch(object$type %||% "",
    regression_forest = ,
    ll_regression_forest = ,
    causal_forest = predict_local_linear,
    boosted_regression_forest = predict_boosted,
    instrumental_forest = ,
    causal_survival_forest = predict_scalar,
    multi_regression_forest = predict_outcomes,
    probability_forest = predict_probabilities,
    quantile_forest = predict_quantiles,
    multi_arm_causal_forest = ,
    lm_forest = predict_effects,
    survival_forest = predict_survival,
    predict_model
  )
  predict_type(object, newdata, ...)
}

has_oob_errors <- function(forest) {
  inherits(forest, c("regression_forest", "boosted_regression_forest", "causal_forest"))
}

# Returns a list of one-column matrices if has_oob_errors(forest), and else only `predictions`.
predict_out_of_bag <- function(forest, settings) {
  if (!has_oob_errors(forest)) {
    return(predict_matrices(forest, NULL, settings))
  }
  size <- nrow(forest$data$x)
  # With few trees the errors are NaN, which merits a warning only if predictions are too.
  arrays <- suppressWarnings(classes = "rtree_warning", call_native(
    "forest_compute_oob_errors", forest$model, forest$data, make_options(settings, forest),
    predictions = size, debiased.error = size, excess.error = size
  ))
  if (anyNA(arrays$predictions)) {
    arrays$predictions <- predict_matrices(forest, NULL, settings)$predictions
  }
  lapply(arrays[4:6], as_row_matrix, 1)
}

# As predict_matrices(), with the out-of-bag errors, and with the fit's results where they apply.
predict_fields <- function(forest, newdata, settings, estimate.variance) {
  if (!is.null(newdata)) {
    return(predict_matrices(forest, newdata, settings, estimate.variance))
  }
  settings <- normalize_settings(settings)
  is_cached <- !is.null(forest[["predictions"]]) && all(names(settings) == "threads")
  needs_fields <- !check_flag(estimate.variance) || has_oob_errors(forest)
  fields <- if (is_cached) {
    unclass(forest)[find_present_names(forest, OUT_OF_BAG_FIELDS)]
  } else if (needs_fields) {
    predict_out_of_bag(forest, settings)
  }
  if (estimate.variance) c(predict_matrices(forest, NULL, settings, TRUE), fields[-1]) else fields
}

predict_scalar <- function(object, newdata, num.threads = NULL, estimate.variance = FALSE, ...) {
  settings <- list(threads = num.threads, ...)
  as_data_frame(predict_fields(object, newdata, settings, estimate.variance))
}

predict_boosted <- function(object, newdata, boost.predict.steps = NULL, num.threads = NULL, ...) {
  if (!is.null(boost.predict.steps)) {
    translate_grf_arguments(2)
  }
  predict_scalar(object, newdata, num.threads, ...)
}

# A model stores only the features of its own local linear correction, so other features require a
# random forest with the same seed and nuisance estimates.
with_linear_features <- function(forest, features, threads) {
  indices <- find_features(forest$schema, features, "linear.correction.variables")
  if (setequal(indices - 1, get_model_options(forest)[["linear_columns"]])) {
    return(forest)
  }
  settings <- utils::modifyList(forest$settings, list(stages = 1, linear_columns = indices))
  settings$threads <- threads %||% settings$threads
  options <- make_options(settings, forest)
  forest$model <- compute_native("forest_fit", add_roles(forest$data, forest$nuisances), options)
  forest[["predictions"]] <- NULL
  forest
}

predict_local_linear <- function(
  object, newdata, linear.correction.variables = NULL, ll.lambda = NULL, ll.weight.penalty = FALSE,
  num.threads = NULL, estimate.variance = FALSE, ...
) {
  if (!isFALSE(ll.weight.penalty)) {
    translate_grf_arguments(2)
  }
  if (!is.null(linear.correction.variables)) {
    object <- with_linear_features(object, linear.correction.variables, num.threads)
  }
  predict_scalar(object, newdata, num.threads, estimate.variance, linear_penalty = ll.lambda, ...)
}

predict_outcomes <- function(
  object, newdata, num.threads = NULL, drop = FALSE, estimate.variance = FALSE, ...
) {
  fields <- predict_fields(object, newdata, list(threads = num.threads, ...), estimate.variance)
  fields <- lapply(fields, `colnames<-`, get_role_column_names(object, "outcome", "Y"))
  if (check_flag(drop)) lapply(fields, base::drop) else fields
}

predict_probabilities <- function(
  object, newdata, num.threads = NULL, estimate.variance = FALSE, ...
) {
  fields <- predict_fields(object, newdata, list(threads = num.threads, ...), estimate.variance)
  lapply(fields, `colnames<-`, object$class.names)
}

predict_quantiles <- function(
  object, newdata, quantiles = NULL, num.threads = NULL, estimate.variance = FALSE, ...
) {
  settings <- list(quantiles = quantiles, threads = num.threads, ...)
  predict_fields(object, newdata, settings, estimate.variance)
}

predict_effects <- function(
  object, newdata, num.threads = NULL, estimate.variance = FALSE, drop = FALSE, ...
) {
  fields <- predict_fields(object, newdata, list(threads = num.threads, ...), estimate.variance)
  arrays <- lapply(fields, as_effect_array, object)
  if (estimate.variance && dim(arrays$predictions)[[3]] == 1) {
    arrays$variance.estimates <- `colnames<-`(fields$variance.estimates, colnames(arrays[[1]]))
  }
  if (check_flag(drop)) lapply(arrays, base::drop) else arrays
}

predict_survival <- function(
  object, newdata, failure.times = NULL, prediction.times = c("curve", "time"),
  prediction.type = NULL, num.threads = NULL, estimate.variance = FALSE, ...
) {
  prediction.times <- match.arg(prediction.times)
  settings <- translate_grf_arguments(2)
  settings[c("prediction.times", "estimate.variance")] <- NULL
  fields <- if (prediction.times == "curve") {
    predict_fields(object, newdata, settings, estimate.variance)
  } else {
    predict_at_row_times(object, newdata, settings, estimate.variance)
  }
  c(fields, list(failure.times = settings[["times"]] %||% object$failure.times))
}

# The library predicts rows x times, so the rows are processed in blocks of this size.
TIME_BLOCK_SIZE <- 256

# Predicts row i at settings$times[i].
predict_at_row_times <- function(forest, newdata, settings, estimate.variance) {
  x <- if (!is.null(newdata)) encode_features(newdata, forest$schema)
  times <- check_row_count(settings[["times"]], nrow(x %||% forest$data$x), "failure.times")
  forest$schema <- list(count = forest$schema$count) # `x` is already encoded.
  predict_block <- function(rows) {
    settings$times <- unique(times[rows])
    block <- if (!is.null(x)) x[rows, , drop = FALSE]
    cells <- cbind(if (is.null(x)) rows else seq_along(rows), match(times[rows], settings$times))
    lapply(predict_matrices(forest, block, settings, estimate.variance), \(m) cbind(m[cells]))
  }
  blocks <- lapply(
    split(seq_along(times), (seq_along(times) - 1) %/% TIME_BLOCK_SIZE), predict_block
  )
  do.call(Map, c(list(rbind), unname(blocks)))
}

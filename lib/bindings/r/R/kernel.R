# Kernel estimators, and a forest seen as a kernel.

fit_kernel <- function(X, Y = NULL, score = if (is.null(Y)) "density" else "mean", ...) {
  fit_model("kernel", prepare_fit(X, list(Y = Y, score = score, ...)))
}

# Runs a function that gives `column_count` numbers for each query row.
call_kernel <- function(name, kernel, newdata, settings, column_count, ...) {
  x <- get_query(check_kind(kernel, "kernel"), newdata)
  options <- make_options(settings, kernel)
  call_native(name, kernel$model, x, options, out = nrow(x) * column_count, ...)$out
}

predict_density <- function(kernel, newdata = NULL, log = FALSE, ...) {
  name <- if (check_flag(log)) "kernel_log_density" else "kernel_density"
  call_kernel(name, kernel, newdata, list(...), 1)
}

get_bandwidths <- function(kernel, newdata = NULL, ...) {
  values <- call_kernel("kernel_local_bandwidths", kernel, newdata, list(...), kernel$schema$count)
  as_row_matrix(values, kernel$schema$count, get_feature_names(kernel$schema))
}

predict_derivatives <- function(kernel, newdata = NULL, order = 1, ...) {
  features <- get_feature_names(check_kind(kernel, "kernel")$schema)
  outputs <- get_output_names(kernel, make_options(list(...), kernel))
  size <- length(features) * length(outputs)
  values <- call_kernel(
    "kernel_derivatives", kernel, newdata, list(...), size, check_integer(order, 2)
  )
  as_feature_array(values, features, outputs)
}

get_kernel_weights <- function(kernel, newdata = NULL, ...) {
  x <- get_query(check_kind(kernel, "kernel"), newdata)
  options <- make_options(list(...), kernel)
  as_weight_matrix(compute_native("kernel_weights", kernel$model, x, options))
}

get_kernel_constants <- function() {
  as_table(compute_native("kernel_constants"))
}

match_kernels <- function(forest, newdata, ...) {
  data <- get_training_data(check_kind(forest, "forest"))
  options <- make_options(list(...), forest)
  x <- get_query(forest, newdata)
  as_table(compute_native("forest_match_kernels", forest$model, data, x, options))
}

predict_as_kernel <- function(forest, newdata, estimate.variance = FALSE, ...) {
  data <- get_training_data(check_kind(forest, "forest"))
  x <- get_query(forest, newdata)
  options <- make_options(list(...), forest)
  names <- get_output_names(forest, options)
  size <- nrow(x) * length(names)
  arrays <- call_native(
    "forest_predict_as_kernel", forest$model, data, x, options, size,
    if (check_flag(estimate.variance)) size
  )
  fields <- name_prediction_fields(arrays[[5]], arrays[[6]])
  if (length(names) == 1) {
    return(as_data_frame(fields))
  }
  lapply(fields, as_row_matrix, length(names), names)
}

# What forests, trees and kernels have in common.

# `model` is the raw vector of src/model.c. `data` is NULL if the training data is unknown.
create_model_object <- function(model, kind, schema, data = NULL, threads = NULL) {
  object <- list(model = model, kind = kind, schema = schema, data = data, num.threads = threads)
  object$score <- get_model_options(object)[["score"]] %||% "mean"
  structure(object, class = c(paste0("rtree_", kind), "rtree_model"))
}

# Returns the data and the options of a fit. `arguments` holds roles and options.
prepare_fit <- function(x, arguments) {
  score <- check_string(arguments[["score"]] %||% "mean", "score")
  data <- add_roles(make_data(x), arguments, score)
  settings <- normalize_settings(drop_roles(arguments))
  settings[["seed"]] <- settings[["seed"]] %||% draw_seed()
  list(data = data, settings = settings, options = make_options(settings, data))
}

# Runs `.name`, whose arguments are the data, the options, the model and then `...`.
fit_model <- function(kind, fit, .name = paste0(kind, "_fit"), ...) {
  model <- call_native(.name, fit$data, fit$options, out = TRUE, ...)$out
  object <- create_model_object(model, kind, fit$data$schema, fit$data, fit$settings[["threads"]])
  object$settings <- fit$settings[names(fit$settings) != "progress"]
  object
}

fit_forest <- function(X, Y, score = "mean", ...) {
  fit_model("forest", prepare_fit(X, list(Y = Y, score = score, ...)))
}

get_training_data <- function(object) {
  if (!is.null(object[["moments"]])) {
    signal_error("unsupported", "a panel forest has no training data; predict() requires newdata")
  }
  object$data %||% signal_error(
    "unsupported",
    "this %s has no training data; saveRDS() keeps it, but save_model() does not", object$kind
  )
}

# Returns the encoded `newdata`, or the training features if it is NULL.
get_query <- function(object, newdata) {
  if (is.null(newdata)) get_training_data(object)$x else encode_features(newdata, object$schema)
}

count_outputs <- function(object, options = list()) {
  compute_native(paste0(object$kind, "_outputs_for"), object$model, options)
}

get_output_names <- function(object, options = list()) {
  name <- paste0(object$kind, "_output_name")
  get_name <- function(output) compute_native(name, object$model, options, output - 1)
  vapply(seq_len(count_outputs(object, options)), get_name, "")
}

# Runs a function such as "predict", which fills one or two arrays of rows x outputs. A forest
# predicts its training rows out of bag.
predict_arrays <- function(object, newdata, options, has_second, suffix = "") {
  object <- unclass(object) # This saves an S3 method lookup for each field.
  output_count <- count_outputs(object, options)
  is_out_of_bag <- is.null(newdata) && object$kind == "forest"
  x <- get_query(object, newdata)
  size <- nrow(x) * output_count
  arrays <- call_native(
    paste0(object$kind, if (is_out_of_bag) "_predict_oob" else "_predict", suffix),
    object$model, if (is_out_of_bag) object$data else x, options, size, if (has_second) size
  )
  list(as_row_matrix(arrays[[4]], output_count), as_row_matrix(arrays[[5]], output_count))
}

# Returns a list of `predictions` and, if requested, `variance.estimates`. Both are matrices.
predict_matrices <- function(object, newdata, settings, estimate.variance = FALSE) {
  options <- make_options(settings, object)
  arrays <- predict_arrays(object, newdata, options, check_flag(estimate.variance))
  name_prediction_fields(arrays[[1]], arrays[[2]])
}

name_prediction_fields <- function(estimates, std_errors) {
  fields <- list(predictions = estimates)
  fields$variance.estimates <- if (!is.null(std_errors)) std_errors^2
  fields
}

# Returns a data frame for one output, and otherwise a list of matrices with named columns.
predict_model <- function(object, newdata = NULL, estimate.variance = FALSE, ...) {
  result <- predict_matrices(object, newdata, list(...), estimate.variance)
  if (ncol(result$predictions) == 1) {
    return(as_data_frame(result))
  }
  lapply(result, `colnames<-`, get_output_names(object, make_options(list(...), object)))
}

predict.rtree_kernel <- predict_model

confint.rtree_model <- function(object, parm, level = 0.95, newdata = NULL, ...) {
  options <- make_options(list(confidence = check_number(level), ...), object)
  bounds <- predict_arrays(object, newdata, options, TRUE, "_interval")
  result <- array(
    unlist(bounds), c(dim(bounds[[1]]), 2),
    list(NULL, get_output_names(object, options), format_tail_percentages(level))
  )
  if (!missing(parm)) {
    result <- result[, parm, , drop = FALSE]
  }
  if (ncol(result) == 1) array(result, dim(result)[-2], dimnames(result)[-2]) else result
}

format_tail_percentages <- function(level) {
  paste(format(50 + c(-50, 50) * level, trim = TRUE, digits = 3), "%")
}

# Gives the test rows' classes and arms the codes that they had in training.
recode_test_labels <- function(arguments, object) {
  for (name in find_present_names(arguments, c("Y", "W", "Z"))) {
    labels <- attr(object$data$roles[[ROLE_NAMES[[name]]]], "labels")
    if (!is.null(labels) || is.factor(arguments[[name]])) {
      arguments[[name]] <- encode_known_labels(arguments[[name]], labels, name)
    }
  }
  arguments
}

# NULL `labels` stands for "0", "1", and so on.
encode_known_labels <- function(values, labels, name) {
  labels <- labels %||% as.character(0:1023)
  codes <- match(as.character(values), labels) - 1
  if (anyNA(codes)) {
    signal_error(
      "invalid_data", "%s has the label \"%s\", which the training data does not have", name,
      as.character(values)[is.na(codes)][[1]]
    )
  }
  codes
}

compute_loss <- function(object, X, Y = NULL, ...) {
  check_kind(object, "model", "object")
  arguments <- recode_test_labels(list(Y = Y, ...), object)
  compute_native(
    paste0(object$kind, "_compute_loss"), object$model, make_new_data(object, X, arguments, "X"),
    make_options(drop_roles(arguments), object),
    out = 1
  )
}

save_model <- function(object, path) {
  check_kind(object, "model", "object")
  call_native(paste0(object$kind, "_save"), object$model, path.expand(check_string(path)))
  invisible(object)
}

read_schema <- function(model, kind) {
  schema <- get_native(paste0(kind, "_schema"), model)
  name_levels <- function(levels) {
    if (anyNA(levels)) as.character(seq_along(levels) - 1) else levels
  }
  drop_nulls(list(
    count = length(schema$kinds), names = if (!anyNA(schema$names)) schema$names,
    levels = lapply(schema$levels, name_levels), kinds = schema$kinds
  ))
}

load_model <- function(path, kind = c("forest", "tree", "kernel")) {
  kind <- match.arg(kind)
  model <- compute_native(paste0(kind, "_load"), path.expand(check_string(path)))
  create_model_object(model, kind, read_schema(model, kind))
}

# Converts the result of OUT_WEIGHTS().
as_weight_matrix <- function(slots) {
  class <- methods::getClass("dgCMatrix", where = loadNamespace("Matrix"))
  methods::new(class, Dim = slots$Dim, p = slots$p, i = slots$i, x = slots$x)
}

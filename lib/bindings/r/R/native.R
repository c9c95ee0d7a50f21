# Calls of the C library, and the conditions that they signal.

# Runs a function of src/functions.def, and returns a list with the names of `...`. The first
# parameter's name has a dot so that no argument matches it partially.
call_native <- function(.name, ...) {
  .Call(C_call_function, .name, list(...))
}

# Returns the value of a GET function.
get_native <- function(.name, ...) {
  .Call(C_call_function, .name, list(...))[[1]]
}

# Returns the output of a CALL function whose last argument is `out`.
compute_native <- function(.name, ..., out = TRUE) {
  .Call(C_call_function, .name, list(..., out = out))$out
}

# By rtree_status.
STATUS_CLASSES <- c(
  "invalid_argument", "invalid_option", "invalid_data", "out_of_memory", "cancelled", "io_error",
  "invalid_model", "unsupported", "limit_exceeded", "callback_failed"
)

signal_error <- function(type, ...) {
  stop(errorCondition(sprintf(...), class = c(paste0("rtree_", type), "rtree_error")))
}

signal_warning <- function(...) {
  warning(warningCondition(sprintf(...), class = "rtree_warning"))
}

# The library numbers rows, cells and unnamed columns from 0. Quoted text is the user's.
convert_message_indices <- function(message) {
  pattern <- r"{"[^"]*"(*SKIP)(*FAIL)|\b(row|cell|column) \K[0-9]+\b}"
  matches <- gregexpr(pattern, message, perl = TRUE)
  indices <- as.double(regmatches(message, matches)[[1]])
  regmatches(message, matches) <- list(sprintf("%.0f", indices + 1))
  message
}

# src/dispatch.c calls this function after the library has returned.
signal_status <- function(status, message) {
  message <- convert_message_indices(message)
  if (status == 0) {
    signal_warning("%s", message)
  } else {
    signal_error(STATUS_CLASSES[[status]], "%s", message)
  }
}

# The library's arrays are row-major.
as_row_matrix <- function(values, column_count, column_names = NULL) {
  if (is.null(values)) {
    return(NULL)
  }
  if (column_count == 1 && is.null(column_names)) {
    return(`dim<-`(values, c(length(values), 1))) # This does not copy the values.
  }
  matrix(
    values,
    ncol = column_count, byrow = TRUE,
    dimnames = if (!is.null(column_names)) list(NULL, column_names)
  )
}

# Converts row-major rows x outputs x features to rows x features, with a third dimension only for
# several outputs.
as_feature_array <- function(values, features, outputs) {
  if (length(outputs) == 1) {
    return(as_row_matrix(values, length(features), features))
  }
  shape <- c(length(features), length(outputs))
  values <- array(values, c(shape, length(values) / prod(shape)), list(features, outputs, NULL))
  aperm(values, c(3, 1, 2))
}

format_value <- function(value) {
  if (is.atomic(value) && length(value) <= 4 || is.null(value)) {
    deparse1(as.vector(value))
  } else {
    sprintf("a %s of length %d", class(value)[[1]], length(value))
  }
}

check_number <- function(value, name = deparse1(substitute(value))) {
  if (!is.numeric(value) || length(value) != 1 || is.na(value)) {
    signal_error("invalid_argument", "%s must be one number, got %s", name, format_value(value))
  }
  value
}

check_integer <- function(value, maximum = 2^53, name = deparse1(substitute(value))) {
  if (check_number(value, name) != trunc(value) || value < 1 || value > maximum) {
    signal_error(
      "invalid_argument", "%s must be an integer from 1 to %.0f, got %s", name, maximum, value
    )
  }
  value
}

check_flag <- function(value, name = deparse1(substitute(value))) {
  if (!isTRUE(value) && !isFALSE(value)) {
    signal_error("invalid_argument", "%s must be TRUE or FALSE, got %s", name, format_value(value))
  }
  value
}

check_string <- function(value, name = deparse1(substitute(value))) {
  if (!is.character(value) || length(value) != 1 || is.na(value)) {
    signal_error("invalid_argument", "%s must be one string, got %s", name, format_value(value))
  }
  value
}

# Fails unless `object` has the class rtree_<kind>.
check_kind <- function(object, kind, name = kind) {
  if (!inherits(object, paste0("rtree_", kind))) {
    signal_error(
      "invalid_argument", "%s must be a %s from rtreestats, got a %s", name, kind,
      class(object)[[1]]
    )
  }
  object
}

drop_nulls <- function(values) {
  is_null <- logical(length(values))
  for (i in seq_along(values)) {
    is_null[[i]] <- is.null(values[[i]])
  }
  values[!is_null]
}

# Returns those of `candidates` that are names of `values`.
find_present_names <- function(values, candidates) {
  candidates[candidates %in% names(values)]
}

# `columns` are vectors or one-column matrices of equal length. list2DF() validates them, which
# takes longer than the prediction of a row.
as_data_frame <- function(columns) {
  for (i in seq_along(columns)) {
    dim(columns[[i]]) <- NULL
  }
  attributes(columns) <- list(
    names = names(columns), class = "data.frame", row.names = .set_row_names(length(columns[[1]]))
  )
  columns
}

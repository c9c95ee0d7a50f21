# Conversion of features. A schema is a list of `count` and the optional `names`, `levels` and
# `kinds`, which have an element for each feature.

# The values of rtree_column_kind.
COLUMN_KINDS <- c(numeric = 1L, factor = 2L, ordered = 3L, date = 4L, duration = 5L)
SECONDS_PER_DAY <- 86400
# Any number that is not a level's code follows the larger child of a split.
UNSEEN_LEVEL_CODE <- -1

# Sorts by code point, so that models do not depend on the locale.
as_portable_factor <- function(values) {
  if (is.factor(values)) {
    return(values)
  }
  if (is.character(values)) {
    values <- enc2utf8(values)
  }
  factor(values, sort(unique(values), method = "radix"))
}

get_column_kind <- function(column, name) {
  if (!is.null(dim(column)) && NCOL(column) != 1) {
    signal_error("invalid_data", "column %s is a matrix; give each of its columns a name", name)
  }
  if (is.ordered(column)) {
    "ordered"
  } else if (is.factor(column) || is.character(column)) {
    "factor"
  } else if (inherits(column, c("Date", "POSIXt"))) {
    "date"
  } else if (inherits(column, "difftime")) {
    "duration"
  } else if (is.numeric(column) || is.logical(column)) {
    "numeric"
  } else {
    signal_error("invalid_data", "column %s has the unsupported class %s", name, class(column)[[1]])
  }
}

# Times and durations become seconds.
convert_to_numbers <- function(column) {
  if (inherits(column, "Date")) {
    as.double(column) * SECONDS_PER_DAY
  } else if (inherits(column, "difftime")) {
    as.double(column, units = "secs")
  } else {
    as.double(column)
  }
}

encode_levels <- function(column, levels, is_ordered, name) {
  codes <- if (is.factor(column)) {
    match(levels(column), levels)[column]
  } else {
    match(as.character(column), levels)
  }
  is_unseen <- is.na(codes) & !is.na(as.vector(column))
  codes <- codes - 1
  if (any(is_unseen)) {
    problem <- sprintf(
      "column %s has the level \"%s\", which the training data does not have", name,
      as.character(column[is_unseen][[1]])
    )
    if (is_ordered) {
      signal_error("invalid_data", "%s, so its order is unknown", problem)
    }
    signal_warning("%s; such rows follow the larger child of each split", problem)
    codes[is_unseen] <- UNSEEN_LEVEL_CODE
  }
  codes
}

encode_column <- function(column, schema, index) {
  name <- schema$names[index] %||% index
  kind <- get_column_kind(column, name)
  expected_kind <- names(COLUMN_KINDS)[schema$kinds[index] %||% 1]
  if (!is.null(schema$levels[[index]])) {
    return(encode_levels(column, schema$levels[[index]], expected_kind == "ordered", name))
  }
  # A model of format 1 has the kind 0, for which expected_kind is empty.
  is_compatible <- if (length(expected_kind)) kind == expected_kind else !is.factor(column)
  if (!is_compatible && !all(is.na(column))) {
    signal_error(
      "invalid_data", "column %s is of kind %s, but was %s in the training data", name, kind,
      c(expected_kind, "numeric")[[1]]
    )
  }
  convert_to_numbers(column)
}

encode_columns <- function(x, schema) {
  encode <- function(index) {
    encode_column(if (is.data.frame(x)) x[[index]] else x[, index], schema, index)
  }
  values <- vapply(seq_len(schema$count), encode, numeric(nrow(x)))
  dim(values) <- c(nrow(x), schema$count)
  values
}

as_double <- function(values) {
  if (!is.double(values)) {
    storage.mode(values) <- "double"
  }
  values
}

# Returns a data frame, a double matrix, a dgCMatrix or a dgRMatrix. A vector is one feature.
as_feature_table <- function(x, name) {
  if (isS4(x) && methods::is(x, "sparseMatrix")) {
    layout <- if (methods::is(x, "RsparseMatrix")) "RsparseMatrix" else "CsparseMatrix"
    return(Reduce(methods::as, c(layout, "generalMatrix", "dMatrix"), x))
  }
  if (isS4(x)) {
    x <- as.matrix(x)
  }
  if (is.data.frame(x)) {
    x
  } else if (length(dim(x)) < 2 && (is.numeric(x) || is.logical(x))) {
    matrix(as.double(x))
  } else if (is.null(dim(x)) && is.atomic(x) && !is.null(x)) {
    stats::setNames(list2DF(list(x)), "")
  } else if (is.matrix(x) && (is.numeric(x) || is.logical(x))) {
    as_double(x)
  } else {
    signal_error(
      "invalid_data", "%s must be a numeric matrix, a sparse matrix or a data frame, got a %s %s",
      name, typeof(x), class(x)[[1]]
    )
  }
}

# Names that do not identify every column are ignored.
get_unique_names <- function(x) {
  names <- colnames(x)
  if (!anyNA(names) && all(nzchar(names)) && !anyDuplicated(names)) names
}

infer_schema <- function(x) {
  schema <- list(count = ncol(x), names = get_unique_names(x))
  if (!is.data.frame(x)) {
    return(schema)
  }
  kinds <- vapply(seq_along(x), \(j) get_column_kind(x[[j]], schema$names[j] %||% j), "")
  schema$levels <- lapply(seq_along(x), function(j) {
    levels <- if (kinds[[j]] %in% c("factor", "ordered")) levels(as_portable_factor(x[[j]]))
    if (any(!is.na(levels))) levels[!is.na(levels)]
  })
  kinds[kinds %in% c("factor", "ordered") & lengths(schema$levels) == 0] <- "numeric"
  schema$kinds <- unname(COLUMN_KINDS[kinds])
  schema
}

# Returns the argument of DATA() for the training features `x`.
make_data <- function(x, name = "X") {
  x <- as_feature_table(x, name)
  schema <- infer_schema(x)
  list(x = if (is.data.frame(x)) encode_columns(x, schema) else x, schema = schema, roles = list())
}

# Selects the features by name if `x` has all their names, and otherwise by position.
align_columns <- function(x, schema, name) {
  names <- colnames(x)
  if (!is.null(schema$names) && !is.null(names) && !identical(names, schema$names)) {
    indices <- match(schema$names, names)
    if (!anyNA(indices)) {
      return(if (is.data.frame(x)) as.data.frame(x)[indices] else x[, indices, drop = FALSE])
    }
    if (any(indices != seq_along(indices), na.rm = TRUE) || ncol(x) != schema$count) {
      signal_error("invalid_data", "%s has no column %s", name, schema$names[is.na(indices)][[1]])
    }
  }
  if (ncol(x) != schema$count) {
    signal_error(
      "invalid_data", "%s has %d columns, but the training data has %d", name, ncol(x), schema$count
    )
  }
  x
}

# Returns the argument of MATRIX() for query points. A numeric vector is one row, unless there is
# one feature.
encode_features <- function(x, schema, name = "newdata") {
  is_encoded <- is.double(x) && !is.object(x) && identical(dim(x)[-1], schema$count) &&
    identical(dimnames(x)[[2]], schema$names) && all(schema$kinds <= 1)
  if (is_encoded) {
    return(x)
  }
  if (is.null(dim(x)) && is.numeric(x) && schema$count > 1) {
    x <- t(x)
  }
  x <- as_feature_table(align_columns(as_feature_table(x, name), schema, name), name)
  if (is.data.frame(x) || any(schema$kinds > 1)) encode_columns(x, schema) else x
}

get_feature_names <- function(schema) {
  schema$names %||% paste0("X.", seq_len(schema$count))
}

# Returns the indices of `features`, which are names or indices.
find_features <- function(schema, features, name) {
  names <- if (!is.null(schema)) get_feature_names(schema)
  indices <- match(features, if (is.character(features)) names else seq_along(names))
  if (anyNA(indices) || is.logical(features)) {
    signal_error(
      "invalid_option", "%s must hold feature names or indices from 1 to %d, got %s", name,
      length(names), format_value(features[is.na(indices) | is.logical(features)])
    )
  }
  as.double(indices)
}

# Converts encoded `values` of a feature back to its class in R.
decode_feature <- function(values, schema, index) {
  levels <- schema$levels[[index]]
  kind <- schema$kinds[index] %||% 1
  if (!is.null(levels)) {
    factor(levels[values + 1], levels, ordered = kind == COLUMN_KINDS[["ordered"]])
  } else if (kind == COLUMN_KINDS[["date"]]) {
    as.POSIXct(values, tz = "UTC")
  } else if (kind == COLUMN_KINDS[["duration"]]) {
    as.difftime(values, units = "secs")
  } else {
    values
  }
}

# Returns a schema for some of the features.
select_features <- function(schema, indices) {
  drop_nulls(list(
    count = length(indices), names = get_feature_names(schema)[indices],
    levels = schema$levels[indices], kinds = schema$kinds[indices]
  ))
}

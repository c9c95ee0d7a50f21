# Conversion of the columns other than the features.

# The library's role for each argument.
ROLE_NAMES <- c(
  Y = "outcome", W = "treatment", Z = "instrument", D = "event", exposure = "exposure",
  sample.weights = "weight", clusters = "cluster", Y.hat = "outcome_fit", W.hat = "treatment_fit",
  Z.hat = "instrument_fit", tau.hat = "effect_fit", compliance.score = "compliance_fit",
  debiasing.weights = "debiasing_weight", subset = "subset"
)

# Returns a double vector or matrix, or NULL for NULL.
read_numbers <- function(values, name = deparse1(substitute(values))) {
  if (is.null(values)) {
    return(NULL)
  }
  force(name)
  if (is.list(values) && !is.data.frame(values) && length(unique(lengths(values))) == 1) {
    values <- do.call(cbind, values)
  }
  if (is.data.frame(values) || isS4(values)) {
    values <- as.matrix(values)
  }
  if (!is.numeric(values) && !is.logical(values)) {
    signal_error("invalid_data", "%s must be numeric, got %s", name, format_value(values))
  }
  if (length(dim(values)) > 2) {
    values <- matrix(values, nrow(values), dimnames = dimnames(values)[1:2])
  }
  if (is.matrix(values)) as_double(unclass(values)) else as.double(values)
}

check_row_count <- function(values, row_count, name) {
  if (NROW(values) != row_count) {
    signal_error(
      "invalid_data", "%s has %d rows, but the data has %d", name, NROW(values), row_count
    )
  }
  values
}

# Returns one column of labels as a factor without unused levels.
read_factor <- function(values, name) {
  if (NCOL(values) != 1) {
    signal_error("invalid_data", "%s must have 1 column, got %d", name, NCOL(values))
  }
  droplevels(as_portable_factor(if (is.data.frame(values)) values[[1]] else values))
}

# Returns codes from 0 in the order of the labels. Unlike factor(), it distinguishes all doubles.
read_codes <- function(values, name) {
  if (is.numeric(values) && NCOL(values) == 1) {
    return(match(values, sort(unique(as.vector(values)))) - 1)
  }
  as.double(read_factor(values, name)) - 1
}

read_labels <- function(values, name) {
  label_type <- if (is.logical(values)) 2L else as.integer(is.numeric(values)) # rtree_label_type
  values <- read_factor(values, name)
  labels <- levels(values)
  are_codes <- identical(labels, as.character(seq_along(labels) - 1))
  structure(as.double(values) - 1, labels = if (!are_codes) labels, label_type = label_type)
}

# Converts Y, W or Z. `is_discrete` says whether the score takes class or arm labels here.
read_named_role <- function(values, name, is_discrete) {
  if (is.data.frame(values) && ncol(values) == 1) {
    values <- values[[1]]
  }
  if (is_discrete) {
    return(read_labels(values, name))
  }
  if (!is.factor(values) && !is.character(values)) {
    values <- read_numbers(values, name)
    if (NCOL(values) > 1) {
      attr(values, "column_names") <- get_unique_names(values)
    }
    return(values)
  }
  if (name == "Y") {
    signal_error("invalid_data", "Y must be numeric; probability_forest() estimates class labels")
  }
  level_count <- nlevels(read_factor(values, name))
  if (level_count != 2) {
    signal_error(
      "invalid_data", "%s must be numeric or have 2 levels, got %d; see multi_arm_causal_forest()",
      name, level_count
    )
  }
  read_labels(values, name)
}

# `target` is the role that `values` estimates. One value, or one for each column, serves all rows.
read_nuisance <- function(values, name, row_count, target) {
  if (is.null(dim(values)) && length(values) != row_count && is.numeric(values)) {
    arm_count <- if (NCOL(target) == 1 && !is.null(target)) length(unique(target)) else 0
    if (length(values) %in% c(1, NCOL(target), if (name == "W.hat") arm_count)) {
      column_count <- max(length(values), NCOL(target))
      column_names <- if (length(values) == column_count) names(values)
      values <- as_row_matrix(rep_len(values, row_count * column_count), column_count, column_names)
    }
  }
  values <- read_numbers(values, name)
  expected_names <- attr(target, "labels") %||% attr(target, "column_names")
  if (!is.null(expected_names) && setequal(colnames(values), expected_names)) {
    values <- values[, expected_names, drop = FALSE]
  }
  values
}

# Returns the row indices that `subset` selects, as `[` would.
find_subset_rows <- function(subset, row_count) {
  is_valid <- is.numeric(subset) || is.logical(subset) && length(subset) == row_count
  rows <- if (is_valid) seq_len(row_count)[subset] else NA
  if (anyNA(rows) || anyDuplicated(rows)) {
    signal_error(
      "invalid_data", "subset must be %d logical values, or distinct indices from 1 to %d",
      row_count, row_count
    )
  }
  rows
}

# `values` is a matrix with a row for each row of the data or of `subset`. Returns the former, in
# which the rows outside the subset repeat the first row.
expand_subset_rows <- function(values, subset, row_count, name) {
  rows <- if (!is.null(subset)) find_subset_rows(subset, row_count)
  if (nrow(values) == length(rows) && length(rows) < row_count) {
    values <- values[match(seq_len(row_count), rows, nomatch = 1), , drop = FALSE]
  }
  check_row_count(values, row_count, name)
}

read_role <- function(values, name, data, score) {
  row_count <- nrow(data$x)
  values <- switch(name,
    Y = read_named_role(values, name, score == "probability"),
    W = read_named_role(values, name, score == "multi_arm"),
    Z = read_named_role(values, name, FALSE),
    clusters = read_codes(values, name),
    subset = replace(numeric(row_count), find_subset_rows(values, row_count), 1),
    Y.hat = ,
    W.hat = ,
    Z.hat = read_nuisance(values, name, row_count, data$roles[[ROLE_NAMES[[substr(name, 1, 1)]]]]),
    read_numbers(values, name)
  )
  check_row_count(values, row_count, name)
}

# Adds to `data` those elements of `arguments` that ROLE_NAMES lists.
add_roles <- function(data, arguments, score = "mean") {
  if (inherits(arguments[["Y"]], "Surv")) {
    if (attr(arguments[["Y"]], "type") != "right" || !is.null(arguments[["D"]])) {
      signal_error("invalid_data", "a Surv object in Y must be right-censored, and replaces D")
    }
    arguments[c("Y", "D")] <- list(unclass(arguments[["Y"]])[, 1], unclass(arguments[["Y"]])[, 2])
  }
  # The field `clusters` of a forest without clusters is empty.
  if (length(arguments[["clusters"]]) == 0) {
    arguments[["clusters"]] <- NULL
  }
  for (name in find_present_names(drop_nulls(arguments), names(ROLE_NAMES))) {
    data$roles[[ROLE_NAMES[[name]]]] <- read_role(arguments[[name]], name, data, score)
  }
  data
}

# Returns the elements of `arguments` that are not roles.
drop_roles <- function(arguments) {
  arguments[!(names(arguments) %||% character(length(arguments))) %in% names(ROLE_NAMES)]
}

# Returns data for rows other than a model's training rows.
make_new_data <- function(object, x, arguments = list(), name = "newdata") {
  data <- list(x = encode_features(x, object$schema, name), schema = object$schema, roles = list())
  add_roles(data, arguments)
}

# Returns data for a function that does not read the features.
make_featureless_data <- function(row_count, arguments) {
  add_roles(make_data(matrix(0, row_count, 1)), arguments)
}

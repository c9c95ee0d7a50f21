# The library's tables, as data frames.

# By column of a table of estimates: its name in the result of tidy().
TIDY_NAMES <- c(
  std_error = "std.error", p_value = "p.value", lower = "conf.low", upper = "conf.high"
)
# Columns that are the horizontal axis of a curve.
AXIS_COLUMNS <- c("dose", "budget", "event_time", "fraction", "leaves")

# `values` is the result of OUT_TABLE(). `options` gives the level of its intervals.
as_table <- function(values, options = NULL) {
  if (anyDuplicated(rownames(values))) {
    rownames(values) <- make.unique(rownames(values))
  }
  table <- as.data.frame(values, optional = TRUE)
  for (name in intersect(c("rule", "point"), names(table))) {
    table[[name]] <- table[[name]] + 1
  }
  structure(
    table, class = c("rtree_table", "data.frame"), level = options[["confidence"]] %||% 0.95
  )
}

tidy.rtree_table <- function(x, ...) {
  columns <- as.list(x)
  is_renamed <- names(columns) %in% names(TIDY_NAMES)
  names(columns)[is_renamed] <- TIDY_NAMES[names(columns)[is_renamed]]
  list2DF(c(if (.row_names_info(x) > 0) list(term = rownames(x)), columns))
}

confint.rtree_table <- function(object, parm, level = attr(object, "level"), ...) {
  if (!all(c("lower", "upper") %in% names(object)) || is.null(attr(object, "level"))) {
    signal_error("unsupported", "this table has no confidence intervals")
  }
  if (level != attr(object, "level")) {
    signal_error(
      "invalid_argument", "the table has the level %s; compute it again with confidence = %s",
      attr(object, "level"), level
    )
  }
  bounds <- cbind(object$lower, object$upper)
  dimnames(bounds) <- list(rownames(object), format_tail_percentages(level))
  if (missing(parm)) bounds else bounds[parm, , drop = FALSE]
}

# Returns a table of estimates in the layout of lmtest's class coeftest, as grf does.
as_coefficients <- function(table, title, p_value_name) {
  values <- as.matrix(table[c("estimate", "std_error", "statistic", "p_value")])
  colnames(values) <- c("Estimate", "Std. Error", "t value", p_value_name)
  structure(values, class = c("rtree_coefficients", "coeftest"), method = title, table = table)
}

print.rtree_coefficients <- function(x, ...) {
  cat("\n", attr(x, "method"), ":\n\n", sep = "")
  stats::printCoefmat(unclass(x)[, , drop = FALSE], has.Pvalue = TRUE, ...)
  invisible(x)
}

coef.rtree_coefficients <- function(object, ...) {
  stats::setNames(object[, "Estimate"], rownames(object))
}

tidy.rtree_coefficients <- function(x, ...) {
  tidy(attr(x, "table"))
}

confint.rtree_coefficients <- function(object, ...) {
  stats::confint(attr(object, "table"), ...)
}

plot.rtree_coefficients <- function(x, ...) {
  plot(attr(x, "table"), ...)
  invisible(x)
}

# Squared error: from data, exactly under a known distribution, and asymptotically.

# Runs a function of outcomes and one matrix. `arguments` holds roles and options.
call_outcome_risk <- function(name, y, values, arguments, out = TRUE) {
  data <- make_featureless_data(NROW(y), c(list(Y = y), arguments))
  compute_native(name, data, values, make_options(drop_roles(arguments)), out = out)
}

compute_sise <- function(Y, cells, ...) {
  call_outcome_risk("risk_sise", Y, read_codes(cells, "cells"), list(...), out = 1)
}

compute_holdout_ise <- function(Y, predictions, ...) {
  as_table(call_outcome_risk("risk_test_ise", Y, read_numbers(predictions), list(...)))
}

compute_holdout_mse <- function(Y, predictions, ...) {
  as_table(call_outcome_risk("risk_test_mse", Y, read_numbers(predictions), list(...)))
}

compute_cell_moments <- function(population, lower, upper, support = NULL, ...) {
  as_table(compute_native(
    "risk_moments", match.fun(population), as.matrix(read_numbers(lower)), read_numbers(upper),
    read_numbers(support), make_options(list(...))
  ))
}

compute_exact_ise <- function(moments, predictions) {
  compute_native("risk_ise", read_numbers(moments), read_numbers(predictions))[1, ]
}

compute_exact_mse <- function(moments, n, points) {
  points <- rbind(read_numbers(points))
  points[, 1] <- points[, 1] - 1
  as_table(compute_native("risk_mse", read_numbers(moments), check_integer(n), points))
}

compute_exact_mise <- function(moments, n) {
  compute_native("risk_mise", read_numbers(moments), check_integer(n))[1, ]
}

# Runs a function whose first arguments describe one point.
call_point_risk <- function(.name, n, noise, density, ...) {
  results <- call_native(.name, check_integer(n), check_number(noise), check_number(density), ...)
  unlist(results)
}

read_like_gradient <- function(values, gradient, name = deparse1(substitute(values))) {
  if (!is.null(values) && length(values) != length(gradient)) {
    signal_error(
      "invalid_argument", "%s has %d elements, but gradient has %d", name, length(values),
      length(gradient)
    )
  }
  c(read_numbers(values, name))
}

compute_asymptotic_mse <- function(n, noise, density, gradient, widths, offsets = NULL) {
  gradient <- c(read_numbers(gradient))
  call_point_risk(
    "risk_asymptotic_mse", n, noise, density, gradient, read_like_gradient(widths, gradient),
    read_like_gradient(offsets, gradient), 1
  )
}

compute_cell_sides <- function(n, noise, density, gradient, ranges = NULL) {
  gradient <- c(read_numbers(gradient))
  ranges <- read_like_gradient(ranges, gradient)
  call_point_risk("risk_cell_sides", n, noise, density, gradient, ranges, length(gradient))
}

compute_cell_width <- function(n, noise, density, slope, offset) {
  call_point_risk(
    "risk_cell_width", n, noise, density, check_number(slope), check_number(offset), 1
  )
}

compute_lipschitz_width <- function(n, noise, density, constant) {
  call_point_risk(
    "risk_lipschitz_width", n, noise, density, check_number(constant),
    width = 1, bound = 1
  )
}

compute_kernel_bandwidth <- function(n, noise, density, curvature, kernel = "gaussian") {
  call_point_risk(
    "risk_kernel_bandwidth", n, noise, density, check_string(kernel), check_number(curvature), 1
  )
}

compute_histogram_width <- function(n, density, slope) {
  compute_native(
    "risk_histogram_width", check_integer(n), check_number(density), check_number(slope),
    out = 1
  )
}

compute_forest_asymptotics <- function(n, beta, omega, pi) {
  compute_native(
    "risk_forest_asymptotics", check_integer(n), check_number(beta), check_number(omega),
    check_number(pi)
  )[1, ]
}

# Target populations, sensitivity to confounding, dose-response curves and panels.

estimate_target_effect <- function(
  forest, newdata, target.weights = NULL, target.clusters = NULL, ...
) {
  roles <- list(sample.weights = target.weights, clusters = target.clusters)
  target <- make_new_data(check_kind(forest, "forest"), newdata, roles)
  call_summary(
    "forest_estimate_target_effect", forest, list(...), target,
    effect = TRUE, overlap = TRUE
  )
}

compute_target_overlap <- function(
  forest, newdata, target.weights = NULL, target.clusters = NULL, ...
) {
  roles <- list(sample.weights = target.weights, clusters = target.clusters)
  target <- make_new_data(check_kind(forest, "forest"), newdata, roles)
  call_summary("forest_estimate_target_effect", forest, list(...), target, NULL, out = TRUE)$out
}

compute_sensitivity <- function(
  forest, outcome.share = 0.03, treatment.share = 0.03, correlation = 1, null.effect = 0, ...
) {
  columns <- list(
    read_numbers(outcome.share), read_numbers(treatment.share), read_numbers(correlation)
  )
  if (!all(lengths(columns) %in% c(1, max(lengths(columns))))) {
    signal_error(
      "invalid_argument",
      "outcome.share, treatment.share and correlation have the unequal lengths %s",
      toString(lengths(columns))
    )
  }
  call_summary(
    "forest_compute_sensitivity", forest, list(...), do.call(cbind, columns),
    check_number(null.effect),
    out = TRUE
  )$out
}

benchmark_confounding <- function(forest, columns, ...) {
  arguments <- list(columns = columns, ...)
  table <- call_summary("forest_benchmark_confounding", forest, arguments, out = TRUE)$out
  `rownames<-`(table, toString(columns))
}

estimate_dose_response <- function(forest, doses = NULL, ...) {
  call_summary(
    "forest_estimate_dose_response", forest, list(...), read_numbers(doses), out = TRUE
  )$out
}

panel_forest <- function(X, Y, W, units, periods, num.trees = NULL, ...) {
  fit <- prepare_fit(X, list(Y = Y, W = W, score = "causal", trees = num.trees, ...))
  row_count <- nrow(fit$data$x)
  if (is.character(periods) || is.factor(periods) && !is.ordered(periods)) {
    signal_error("invalid_data", "periods must be numbers, dates or an ordered factor")
  }
  result <- call_native(
    "panel_fit", fit$data, check_row_count(read_codes(units, "units"), row_count, "units"),
    check_row_count(convert_to_numbers(periods), row_count, "periods"), fit$options,
    model = TRUE, moments = TRUE
  )
  forest <- create_model_object(
    result$model, "forest", fit$data$schema, NULL, fit$settings[["threads"]]
  )
  forest$moments <- result$moments
  structure(forest, class = c("rtree_panel", class(forest)))
}

estimate_event_study <- function(forest, confidence = 0.95) {
  options <- make_options(list(confidence = confidence))
  moments <- check_kind(forest, "panel", "forest")$moments
  tables <- call_native(
    "panel_estimate_event_study", moments, options, effects = TRUE, pre_trend = TRUE
  )
  lapply(tables[3:4], as_table, options)
}

lag_series <- function(series, lags, horizon = 1) {
  series <- read_numbers(series)
  design <- compute_native("series_lag", series, check_integer(lags), check_integer(horizon))
  outcomes <- seq_len(NCOL(series))
  list(X = design[, -outcomes, drop = FALSE], Y = unname(design[, outcomes]))
}

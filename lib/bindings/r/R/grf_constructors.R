# grf's forest constructors, with its parameters in its order. NULL is the library's default.

regression_forest <- function(
  X, Y, num.trees = NULL, sample.weights = NULL, clusters = NULL, equalize.cluster.weights = FALSE,
  sample.fraction = NULL, mtry = NULL, min.node.size = NULL, honesty = NULL,
  honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  ci.group.size = NULL, tune.parameters = "none", tune.num.trees = 50, tune.num.reps = 100,
  tune.num.draws = 1000, compute.oob.predictions = TRUE, num.threads = NULL, seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("regression_forest", "mean", X, arguments)
}

ll_regression_forest <- function(
  X, Y, enable.ll.split = FALSE, ll.split.weight.penalty = FALSE, ll.split.lambda = 0.1,
  ll.split.variables = NULL, ll.split.cutoff = NULL, num.trees = NULL, clusters = NULL,
  equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL, min.node.size = NULL,
  honesty = NULL, honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL,
  imbalance.penalty = 0, ci.group.size = NULL, tune.parameters = "none", tune.num.trees = 50,
  tune.num.reps = 100, tune.num.draws = 1000, num.threads = NULL, seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("ll_regression_forest", "mean", X, arguments)
}

boosted_regression_forest <- function(
  X, Y, num.trees = NULL, sample.weights = NULL, clusters = NULL, equalize.cluster.weights = FALSE,
  sample.fraction = NULL, mtry = NULL, min.node.size = NULL, honesty = NULL,
  honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  ci.group.size = NULL, tune.parameters = "none", tune.num.trees = 10, tune.num.reps = 100,
  tune.num.draws = 1000, boost.steps = NULL, boost.error.reduction = 0.97, boost.max.steps = 5,
  boost.trees.tune = 10, num.threads = NULL, seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("boosted_regression_forest", "mean", X, arguments)
}

multi_regression_forest <- function(
  X, Y, num.trees = NULL, sample.weights = NULL, clusters = NULL, equalize.cluster.weights = FALSE,
  sample.fraction = NULL, mtry = NULL, min.node.size = NULL, honesty = NULL,
  honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  compute.oob.predictions = TRUE, num.threads = NULL, seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("multi_regression_forest", "mean", X, arguments)
}

probability_forest <- function(
  X, Y, num.trees = NULL, sample.weights = NULL, clusters = NULL, equalize.cluster.weights = FALSE,
  sample.fraction = NULL, mtry = NULL, min.node.size = NULL, honesty = NULL,
  honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  ci.group.size = NULL, compute.oob.predictions = TRUE, num.threads = NULL, seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("probability_forest", "probability", X, arguments)
}

quantile_forest <- function(
  X, Y, num.trees = NULL, quantiles = NULL, regression.splitting = FALSE, clusters = NULL,
  equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL, min.node.size = NULL,
  honesty = NULL, honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL,
  imbalance.penalty = 0, compute.oob.predictions = FALSE, num.threads = NULL, seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("quantile_forest", "quantile", X, arguments)
}

causal_forest <- function(
  X, Y, W, Y.hat = NULL, W.hat = NULL, num.trees = NULL, sample.weights = NULL, clusters = NULL,
  equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL, min.node.size = NULL,
  honesty = NULL, honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL,
  imbalance.penalty = 0, stabilize.splits = TRUE, ci.group.size = NULL, tune.parameters = "none",
  tune.num.trees = 200, tune.num.reps = 50, tune.num.draws = 1000, compute.oob.predictions = TRUE,
  num.threads = NULL, seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("causal_forest", "causal", X, arguments)
}

multi_arm_causal_forest <- function(
  X, Y, W, Y.hat = NULL, W.hat = NULL, num.trees = NULL, sample.weights = NULL, clusters = NULL,
  equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL, min.node.size = NULL,
  honesty = NULL, honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL,
  imbalance.penalty = 0, stabilize.splits = TRUE, ci.group.size = NULL,
  compute.oob.predictions = TRUE, num.threads = NULL, seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("multi_arm_causal_forest", "multi_arm", X, arguments)
}

lm_forest <- function(
  X, Y, W, Y.hat = NULL, W.hat = NULL, num.trees = NULL, sample.weights = NULL,
  gradient.weights = NULL, clusters = NULL, equalize.cluster.weights = FALSE,
  sample.fraction = NULL, mtry = NULL, min.node.size = NULL, honesty = NULL,
  honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  stabilize.splits = FALSE, ci.group.size = NULL, compute.oob.predictions = TRUE,
  num.threads = NULL, seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("lm_forest", "causal", X, arguments)
}

instrumental_forest <- function(
  X, Y, W, Z, Y.hat = NULL, W.hat = NULL, Z.hat = NULL, num.trees = NULL, sample.weights = NULL,
  clusters = NULL, equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL,
  min.node.size = NULL, honesty = NULL, honesty.fraction = NULL, honesty.prune.leaves = TRUE,
  alpha = NULL, imbalance.penalty = 0, stabilize.splits = TRUE, ci.group.size = NULL,
  reduced.form.weight = 0, tune.parameters = "none", tune.num.trees = 200, tune.num.reps = 50,
  tune.num.draws = 1000, compute.oob.predictions = TRUE, num.threads = NULL, seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("instrumental_forest", "instrumental", X, arguments)
}

survival_forest <- function(
  X, Y, D = NULL, failure.times = NULL, num.trees = NULL, sample.weights = NULL, clusters = NULL,
  equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL, min.node.size = NULL,
  honesty = NULL, honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL,
  prediction.type = NULL, compute.oob.predictions = TRUE, fast.logrank = FALSE, num.threads = NULL,
  seed = NULL, ...
) {
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("survival_forest", "survival", X, arguments)
}

causal_survival_forest <- function(
  X, Y, W, D = NULL, W.hat = NULL, target = NULL, horizon = NULL, failure.times = NULL,
  num.trees = NULL, sample.weights = NULL, clusters = NULL, equalize.cluster.weights = FALSE,
  sample.fraction = NULL, mtry = NULL, min.node.size = NULL, honesty = NULL,
  honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  stabilize.splits = TRUE, ci.group.size = NULL, tune.parameters = "none",
  compute.oob.predictions = TRUE, fast.logrank = FALSE, num.threads = NULL, seed = NULL, ...
) {
  if (!is.null(failure.times)) {
    signal_error(
      "unsupported",
      "failure.times has no counterpart in a causal survival forest; use the default, or round Y"
    )
  }
  arguments <- translate_grf_arguments(1)
  fit_grf_forest("causal_survival_forest", "causal_survival", X, arguments)
}

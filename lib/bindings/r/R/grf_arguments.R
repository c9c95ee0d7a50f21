# Translation of grf's arguments to the library's options.

# Arguments that are options under another name.
GRF_OPTION_KEYS <- c(
  num.trees = "trees", equalize.cluster.weights = "equalize_clusters",
  sample.fraction = "sample_fraction", honesty.fraction = "honesty_fraction",
  alpha = "min_child_fraction", ci.group.size = "group_size", boost.steps = "stages",
  failure.times = "times", ll.lambda = "linear_penalty", num.trees.for.weights = "centring_trees",
  prediction.type = "curve", target = "survival_target"
)

# The option value for each value of a string argument.
GRF_CHOICES <- list(
  prediction.type = c("Kaplan-Meier" = "kaplan_meier", "Nelson-Aalen" = "nelson_aalen"),
  target = c(RMST = "restricted_mean", survival.probability = "probability")
)

# For each argument without a counterpart, what to use. Only its default is accepted.
GRF_ALTERNATIVES <- local({
  tuning <- "tune.parameters = \"all\" alone, which sets its own budget"
  boosting <- "boost.steps to fix the number of rounds, or omit it for out-of-bag early stopping"
  linear <- "the default splits, with linear.correction.variables and ll.lambda in predict()"
  c(
    honesty.prune.leaves = "the default, since empty leaves are always pruned, or honesty.fraction",
    imbalance.penalty = "alpha, the minimum fraction of a node's rows in each child",
    stabilize.splits = "min.node.size and alpha, which limit the imbalance of a split",
    reduced.form.weight = "causal_forest(X, Y, Z) for the reduced form",
    gradient.weights = "a separate forest for each outcome of interest",
    regression.splitting = "quantile_splits = \"ranks\" (the default) or \"levels\"",
    fast.logrank = "the default, whose split search is already fast for any number of event times",
    tune.num.trees = tuning, tune.num.reps = tuning, tune.num.draws = tuning,
    boost.error.reduction = boosting, boost.max.steps = boosting, boost.trees.tune = boosting,
    boost.predict.steps = "boost.steps in the fit",
    enable.ll.split = linear, ll.split.weight.penalty = linear, ll.split.lambda = linear,
    ll.split.variables = linear, ll.split.cutoff = linear,
    ll.weight.penalty = "ll.lambda, which applies to features scaled to unit variance"
  )
})

GRF_TUNABLE_PARAMETERS <- c(
  "sample.fraction", "mtry", "min.node.size", "honesty.fraction", "honesty.prune.leaves", "alpha",
  "imbalance.penalty"
)
TREATMENT_SCORES <- c("causal", "multi_arm", "instrumental", "causal_survival")

# Returns the calling function's arguments without the first `skipped_count`, with grf's names
# replaced by option keys. Fails on an argument that has no counterpart.
translate_grf_arguments <- function(skipped_count) {
  frame <- parent.frame()
  defaults <- formals(sys.function(sys.parent()))[-seq_len(skipped_count)]
  # get() fails on a missing argument, whereas mget() does not.
  parameters <- names(defaults)[names(defaults) != "..."]
  arguments <- drop_nulls(`names<-`(lapply(parameters, get, envir = frame), parameters))
  has_counterpart <- !names(arguments) %in% names(GRF_ALTERNATIVES)
  for (name in names(arguments)[!has_counterpart]) {
    if (!isTRUE(arguments[[name]] == defaults[[name]])) {
      signal_error(
        "unsupported", "%s = %s has no counterpart in rtreestats; use %s", name,
        format_value(arguments[[name]]), GRF_ALTERNATIVES[[name]]
      )
    }
  }
  arguments <- arguments[has_counterpart]
  for (name in find_present_names(arguments, names(GRF_CHOICES))) {
    choices <- GRF_CHOICES[[name]]
    arguments[[name]] <- choices[[match.arg(arguments[[name]], names(choices))]]
  }
  is_renamed <- names(arguments) %in% names(GRF_OPTION_KEYS)
  names(arguments)[is_renamed] <- GRF_OPTION_KEYS[names(arguments)[is_renamed]]
  c(arguments, eval(quote(list(...)), frame))
}

# Translates the arguments whose options depend on the score or on the estimator.
translate_growth_arguments <- function(arguments, score) {
  size <- arguments[["min.node.size"]]
  if (!is.null(size)) {
    check_integer(size, name = "min.node.size")
    limit <- if (score %in% TREATMENT_SCORES) list(min_leaf = size) else list(min_split = size + 1)
    arguments <- c(arguments, limit)
  }
  tuned <- arguments[["tune.parameters"]] %||% "none"
  if (!all(tuned %in% c("none", "all", GRF_TUNABLE_PARAMETERS))) {
    signal_error(
      "invalid_option", "tune.parameters must be \"none\", \"all\" or some of %s, got %s",
      toString(GRF_TUNABLE_PARAMETERS), format_value(tuned)
    )
  }
  # A boosted forest always tunes itself.
  if (!identical(tuned, "none") && isTRUE(arguments[["stages"]] == 1)) {
    arguments[["tune"]] <- TRUE
  }
  if (isFALSE(arguments[["equalize_clusters"]])) {
    arguments[["equalize_clusters"]] <- NULL
  }
  arguments[!names(arguments) %in% c("min.node.size", "tune.parameters", "compute.oob.predictions")]
}

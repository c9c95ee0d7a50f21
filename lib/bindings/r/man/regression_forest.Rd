\name{regression_forest}
\alias{regression_forest}
\alias{ll_regression_forest}
\alias{boosted_regression_forest}
\alias{multi_regression_forest}
\alias{probability_forest}
\alias{quantile_forest}
\alias{survival_forest}
\title{Forests for means, probabilities, quantiles and survival curves}
\description{
These estimate a property of the outcome's distribution given the features. The arguments are
those of grf, and \code{NULL} selects the library's default. The estimator is the library's
default, an average of boosted models on half-samples. \code{stages = 1} gives the honest random
forest.

\code{ll_regression_forest} is a random forest with a local linear correction in every feature
that has an order and no missing values.
}
\usage{
regression_forest(
  X, Y, num.trees = NULL, sample.weights = NULL, clusters = NULL,
  equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL,
  min.node.size = NULL, honesty = NULL, honesty.fraction = NULL,
  honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  ci.group.size = NULL, tune.parameters = "none", tune.num.trees = 50,
  tune.num.reps = 100, tune.num.draws = 1000, compute.oob.predictions = TRUE,
  num.threads = NULL, seed = NULL, ...
)
ll_regression_forest(
  X, Y, enable.ll.split = FALSE, ll.split.weight.penalty = FALSE,
  ll.split.lambda = 0.1, ll.split.variables = NULL, ll.split.cutoff = NULL,
  num.trees = NULL, clusters = NULL, equalize.cluster.weights = FALSE,
  sample.fraction = NULL, mtry = NULL, min.node.size = NULL, honesty = NULL,
  honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL,
  imbalance.penalty = 0, ci.group.size = NULL, tune.parameters = "none",
  tune.num.trees = 50, tune.num.reps = 100, tune.num.draws = 1000, num.threads = NULL,
  seed = NULL, ...
)
boosted_regression_forest(
  X, Y, num.trees = NULL, sample.weights = NULL, clusters = NULL,
  equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL,
  min.node.size = NULL, honesty = NULL, honesty.fraction = NULL,
  honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  ci.group.size = NULL, tune.parameters = "none", tune.num.trees = 10,
  tune.num.reps = 100, tune.num.draws = 1000, boost.steps = NULL,
  boost.error.reduction = 0.97, boost.max.steps = 5, boost.trees.tune = 10,
  num.threads = NULL, seed = NULL, ...
)
multi_regression_forest(
  X, Y, num.trees = NULL, sample.weights = NULL, clusters = NULL,
  equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL,
  min.node.size = NULL, honesty = NULL, honesty.fraction = NULL,
  honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  compute.oob.predictions = TRUE, num.threads = NULL, seed = NULL, ...
)
probability_forest(
  X, Y, num.trees = NULL, sample.weights = NULL, clusters = NULL,
  equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL,
  min.node.size = NULL, honesty = NULL, honesty.fraction = NULL,
  honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  ci.group.size = NULL, compute.oob.predictions = TRUE, num.threads = NULL,
  seed = NULL, ...
)
quantile_forest(
  X, Y, num.trees = NULL, quantiles = NULL, regression.splitting = FALSE,
  clusters = NULL, equalize.cluster.weights = FALSE, sample.fraction = NULL,
  mtry = NULL, min.node.size = NULL, honesty = NULL, honesty.fraction = NULL,
  honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  compute.oob.predictions = FALSE, num.threads = NULL, seed = NULL, ...
)
survival_forest(
  X, Y, D = NULL, failure.times = NULL, num.trees = NULL, sample.weights = NULL,
  clusters = NULL, equalize.cluster.weights = FALSE, sample.fraction = NULL,
  mtry = NULL, min.node.size = NULL, honesty = NULL, honesty.fraction = NULL,
  honesty.prune.leaves = TRUE, alpha = NULL, prediction.type = NULL,
  compute.oob.predictions = TRUE, fast.logrank = FALSE, num.threads = NULL,
  seed = NULL, ...
)
}
\arguments{
  \item{X}{The features: a numeric matrix, a sparse matrix of the Matrix package, or a data
    frame. See \link{rtreestats-package} for the column classes.}
  \item{Y}{The outcome: a matrix for \code{multi_regression_forest}, class labels for
    \code{probability_forest}, and times or a right-censored \code{Surv} object for
    \code{survival_forest}.}
  \item{num.trees}{The number of trees of a random forest (2000 by default), or of boosters (at
    most 128 by default). A booster is a sequence of trees, so a boosted forest needs far fewer
    than grf's usual 2000.}
  \item{sample.weights}{A non-negative weight for each row.}
  \item{clusters}{A label for each row. Rows with the same label are dependent, and are sampled
    together.}
  \item{equalize.cluster.weights}{Whether every cluster has the same total weight.}
  \item{sample.fraction}{The fraction of the rows, or clusters, that each tree draws.}
  \item{mtry}{The mean number of candidate features at a split.}
  \item{min.node.size}{A node with at most this many splitting rows is a leaf. With a treatment,
    each child must keep this many rows of each arm.}
  \item{honesty, honesty.fraction}{Whether different rows choose the splits and estimate the
    leaves, and the fraction that chooses.}
  \item{honesty.prune.leaves, imbalance.penalty, tune.num.trees, tune.num.reps, tune.num.draws,
    enable.ll.split, ll.split.weight.penalty, ll.split.lambda, ll.split.variables,
    ll.split.cutoff, boost.error.reduction, boost.max.steps, boost.trees.tune,
    regression.splitting, fast.logrank}{These have no counterpart. A value other than the default
    is an error that says what to use.}
  \item{alpha}{The minimum fraction of a node's rows in each child.}
  \item{ci.group.size}{The number of trees that share a half-sample. Standard errors require 2 or
    more.}
  \item{tune.parameters}{With \code{stages = 1}, any value but \code{"none"} chooses by
    out-of-bag loss those of the leaf size, \code{mtry}, the feature weights and
    \code{honesty.fraction} that are not set. A boosted forest always tunes itself.}
  \item{compute.oob.predictions}{Whether the fit stores its out-of-bag predictions. Otherwise
    \code{predict()} computes them.}
  \item{num.threads}{The maximum thread count, here and in later calls. The default is the number
    of available cores.}
  \item{seed}{The seed of every random choice. By default it is drawn from R's generator.}
  \item{boost.steps}{The number of boosting rounds, which is the option \code{stages}. By default
    it is chosen out of bag. A round is one small tree, so a fit needs far more of them than
    grf's boosting steps.}
  \item{quantiles}{The levels; 0.1, 0.5 and 0.9 by default.}
  \item{D}{1 where \code{Y} is an event time, and 0 where it is censored.}
  \item{failure.times}{The times of the predicted curves. The default is up to 100 event times.}
  \item{prediction.type}{\code{"Kaplan-Meier"} (the default) or \code{"Nelson-Aalen"}.}
  \item{...}{The library's options, such as \code{stages = 1}; see \code{\link{list_options}}.}
}
\value{
A forest for \code{\link{predict.rtree_forest}}, with the fields \code{X.orig}, \code{Y.orig},
\code{seed}, \code{clusters} and, if requested, the out-of-bag \code{predictions}. Its element
\code{model} is a raw vector with the serialized model.
}
\examples{
X <- matrix(runif(400), 200)
Y <- 2 * (X[, 1] > 0.5) + rnorm(200, sd = 0.3)
forest <- regression_forest(X, Y)
head(predict(forest, estimate.variance = TRUE))
predict(quantile_forest(X, Y, num.trees = 100, stages = 1), X[1:2, ])
}

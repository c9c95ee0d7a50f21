\name{causal_forest}
\alias{causal_forest}
\alias{multi_arm_causal_forest}
\alias{lm_forest}
\alias{instrumental_forest}
\alias{causal_survival_forest}
\title{Forests for treatment effects}
\description{
These estimate how the effect of a treatment varies with the features: for one treatment, several
arms, several regressors, an instrumented treatment, and a censored time. The arguments are those
of grf, and \code{NULL} selects the library's default. The estimator is the library's default, an
average of boosted models on half-samples. \code{stages = 1} gives the honest random forest.
}
\usage{
causal_forest(
  X, Y, W, Y.hat = NULL, W.hat = NULL, num.trees = NULL, sample.weights = NULL,
  clusters = NULL, equalize.cluster.weights = FALSE, sample.fraction = NULL,
  mtry = NULL, min.node.size = NULL, honesty = NULL, honesty.fraction = NULL,
  honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  stabilize.splits = TRUE, ci.group.size = NULL, tune.parameters = "none",
  tune.num.trees = 200, tune.num.reps = 50, tune.num.draws = 1000,
  compute.oob.predictions = TRUE, num.threads = NULL, seed = NULL, ...
)
multi_arm_causal_forest(
  X, Y, W, Y.hat = NULL, W.hat = NULL, num.trees = NULL, sample.weights = NULL,
  clusters = NULL, equalize.cluster.weights = FALSE, sample.fraction = NULL,
  mtry = NULL, min.node.size = NULL, honesty = NULL, honesty.fraction = NULL,
  honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  stabilize.splits = TRUE, ci.group.size = NULL, compute.oob.predictions = TRUE,
  num.threads = NULL, seed = NULL, ...
)
lm_forest(
  X, Y, W, Y.hat = NULL, W.hat = NULL, num.trees = NULL, sample.weights = NULL,
  gradient.weights = NULL, clusters = NULL, equalize.cluster.weights = FALSE,
  sample.fraction = NULL, mtry = NULL, min.node.size = NULL, honesty = NULL,
  honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL,
  imbalance.penalty = 0, stabilize.splits = FALSE, ci.group.size = NULL,
  compute.oob.predictions = TRUE, num.threads = NULL, seed = NULL, ...
)
instrumental_forest(
  X, Y, W, Z, Y.hat = NULL, W.hat = NULL, Z.hat = NULL, num.trees = NULL,
  sample.weights = NULL, clusters = NULL, equalize.cluster.weights = FALSE,
  sample.fraction = NULL, mtry = NULL, min.node.size = NULL, honesty = NULL,
  honesty.fraction = NULL, honesty.prune.leaves = TRUE, alpha = NULL,
  imbalance.penalty = 0, stabilize.splits = TRUE, ci.group.size = NULL,
  reduced.form.weight = 0, tune.parameters = "none", tune.num.trees = 200,
  tune.num.reps = 50, tune.num.draws = 1000, compute.oob.predictions = TRUE,
  num.threads = NULL, seed = NULL, ...
)
causal_survival_forest(
  X, Y, W, D = NULL, W.hat = NULL, target = NULL, horizon = NULL, failure.times = NULL,
  num.trees = NULL, sample.weights = NULL, clusters = NULL,
  equalize.cluster.weights = FALSE, sample.fraction = NULL, mtry = NULL,
  min.node.size = NULL, honesty = NULL, honesty.fraction = NULL,
  honesty.prune.leaves = TRUE, alpha = NULL, imbalance.penalty = 0,
  stabilize.splits = TRUE, ci.group.size = NULL, tune.parameters = "none",
  compute.oob.predictions = TRUE, fast.logrank = FALSE, num.threads = NULL,
  seed = NULL, ...
)
}
\arguments{
  \item{X}{The features: a numeric matrix, a sparse matrix of the Matrix package, or a data
    frame. See \link{rtreestats-package} for the column classes.}
  \item{Y}{The outcome. \code{multi_arm_causal_forest} and \code{lm_forest} accept a matrix, and
    \code{causal_survival_forest} a right-censored \code{Surv} object.}
  \item{W}{The treatment: numbers, logical values or a factor whose first level is the control.
    \code{lm_forest} accepts a matrix.}
  \item{Y.hat, W.hat, Z.hat}{Estimates of the mean of each given the features, for each row or
    for all rows. For several arms, \code{W.hat} has the propensity of each arm. By default they
    are estimated out of bag.}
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
  \item{honesty.prune.leaves, imbalance.penalty, stabilize.splits, tune.num.trees, tune.num.reps,
    tune.num.draws, gradient.weights, reduced.form.weight, failure.times, fast.logrank}{These
    have no counterpart. A value other than the default is an error that says what to use.}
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
  \item{Z}{The instrument.}
  \item{D}{1 where \code{Y} is an event time, and 0 where it is censored.}
  \item{target}{\code{"RMST"} (the default) for the effect on the mean of \code{pmin(T,
    horizon)}, or \code{"survival.probability"} for that on the probability of surviving
    \code{horizon}.}
  \item{horizon}{The time that defines the effect. It is required.}
  \item{...}{The library's options, such as \code{stages = 1}; see \code{\link{list_options}}.}
}
\value{
A forest for \code{\link{predict.rtree_forest}} and \code{\link{average_treatment_effect}}. It
has the fields of a \code{\link{regression_forest}}, \code{W.orig}, and the nuisance estimates
\code{Y.hat}, \code{W.hat} and, with an instrument, \code{Z.hat}. An assignment to one of these
changes later summaries.
}
\examples{
X <- matrix(runif(600), 300)
W <- rbinom(300, 1, 0.5)
Y <- 2 * X[, 1] * W + rnorm(300, sd = 0.3)
forest <- causal_forest(X, Y, W, W.hat = 0.5)
predict(forest, X[1:3, ], estimate.variance = TRUE)
average_treatment_effect(forest)
}

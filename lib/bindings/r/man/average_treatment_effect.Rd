\name{average_treatment_effect}
\alias{average_treatment_effect}
\alias{get_scores}
\alias{best_linear_projection}
\alias{test_calibration}
\title{Average effects, scores and tests}
\description{
\code{get_scores} gives a doubly robust score for each training row.
\code{average_treatment_effect} estimates the mean effect from them, and
\code{best_linear_projection} regresses them on covariates. \code{test_calibration} regresses the
outcome on the mean and the deviations of the out-of-bag predictions. Both coefficients are 1 for
a calibrated forest, and a small p-value for the second shows that the effect varies.
}
\usage{
average_treatment_effect(
  forest, target.sample = c("all", "treated", "control", "overlap", "compliers"),
  method = c("AIPW", "TMLE"), subset = NULL, debiasing.weights = NULL,
  compliance.score = NULL, num.trees.for.weights = NULL, ...
)
get_scores(
  forest, subset = NULL, debiasing.weights = NULL, compliance.score = NULL,
  num.trees.for.weights = NULL, drop = FALSE, ...
)
best_linear_projection(
  forest, A = NULL, subset = NULL, debiasing.weights = NULL, compliance.score = NULL,
  num.trees.for.weights = NULL, vcov.type = "HC3", target.sample = c("all", "overlap"),
  ...
)
test_calibration(forest, vcov.type = "HC3", ...)
}
\arguments{
  \item{forest}{A forest with a treatment. The projection of one with several outputs requires
    the option \code{output}. \code{test_calibration} also accepts a regression forest, and
    \code{average_treatment_effect} a \code{\link{panel_forest}}.}
  \item{target.sample}{The population to average over. \code{"overlap"} weighs each row by the
    variance of its treatment, and \code{"compliers"} requires an instrument.}
  \item{method}{Augmented inverse-propensity weighting, or targeted maximum likelihood.}
  \item{subset}{The training rows to use, as indices or logical values. It must depend only on
    the features.}
  \item{debiasing.weights}{Weights that replace the inverse-propensity weights of the scores, for
    all rows or for those of \code{subset}.}
  \item{compliance.score}{For an instrumental forest, each row's estimated effect of the
    instrument on the treatment. By default an auxiliary forest estimates it.}
  \item{num.trees.for.weights}{The number of trees in an auxiliary forest; 500 by default.}
  \item{drop}{Whether to drop dimensions of length 1.}
  \item{A}{Covariates, with a row for each training row or each row of \code{subset}. \code{NULL}
    leaves only the intercept.}
  \item{vcov.type}{The small-sample correction of the robust standard errors, from \code{"HC0"}
    to \code{"HC3"}.}
  \item{...}{Further roles and options; see \code{\link{list_options}}.}
}
\value{
\code{average_treatment_effect} gives the vector of \code{estimate} and \code{std.err}, or a data
frame with a row for each contrast and outcome. \code{get_scores} gives a vector, or an array of
rows x contrasts x outcomes. The other two give a coefficient matrix, which has the methods in
\link{rtree_table}.
}
\examples{
X <- matrix(runif(600), 300)
W <- rbinom(300, 1, 0.5)
Y <- 2 * X[, 1] * W + rnorm(300, sd = 0.3)
forest <- causal_forest(X, Y, W, num.trees = 100, stages = 1)
average_treatment_effect(forest, "treated")
best_linear_projection(forest, X)
test_calibration(forest)
}

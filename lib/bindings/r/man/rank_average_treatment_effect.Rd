\name{rank_average_treatment_effect}
\alias{rank_average_treatment_effect}
\alias{rank_average_treatment_effect.fit}
\alias{plot.rtree_rank_effect}
\alias{print.rtree_rank_effect}
\title{Rank-weighted average treatment effects}
\description{
Measures how well a rule that ranks the rows finds those with the largest effects. The rule must
not have been learned from these rows' outcomes.
}
\usage{
rank_average_treatment_effect(
  forest, priorities, target = c("AUTOC", "QINI"), q = NULL, R = NULL, subset = NULL,
  debiasing.weights = NULL, compliance.score = NULL, num.trees.for.weights = NULL, ...
)
rank_average_treatment_effect.fit(
  DR.scores, priorities, target = c("AUTOC", "QINI"), q = NULL, R = NULL,
  sample.weights = NULL, clusters = NULL, ...
)
\method{plot}{rtree_rank_effect}(
  x, ..., ci.args = list(), abline.args = list(), legend.args = list()
)
\method{print}{rtree_rank_effect}(x, ...)
}
\arguments{
  \item{forest}{A fitted forest.}
  \item{priorities}{The priority of each row, or a list or matrix with two rules.}
  \item{target}{The area under the targeting curve, or the Qini coefficient.}
  \item{q}{The treated fractions of the curve; 0.1, 0.2, ..., 1 by default.}
  \item{R}{The number of half-samples behind the standard errors; 200 by default.}
  \item{subset}{The training rows to use, as indices or logical values. It must depend only on
    the features.}
  \item{debiasing.weights}{Weights that replace the inverse-propensity weights of the scores, for
    all rows or for those of \code{subset}.}
  \item{compliance.score}{For an instrumental forest, each row's estimated effect of the
    instrument on the treatment. By default an auxiliary forest estimates it.}
  \item{num.trees.for.weights}{The number of trees in an auxiliary forest; 500 by default.}
  \item{DR.scores}{A doubly robust score for each row.}
  \item{sample.weights}{A non-negative weight for each row.}
  \item{clusters}{A label for each row. Rows with the same label are dependent, and are sampled
    together.}
  \item{x}{A result of these functions.}
  \item{ci.args, abline.args, legend.args}{Graphical parameters for the intervals, the zero line
    and the legend.}
  \item{...}{Further roles and options, or for the methods, arguments of \code{plot} and
    \code{print}.}
}
\value{
A list of \code{estimate}, \code{std.err}, \code{target} and the data frame \code{TOC}, which has
the gain over the average effect at each fraction \code{q}. Two rules also give their paired
difference.
}
\examples{
X <- matrix(runif(600), 300)
W <- rbinom(300, 1, 0.5)
Y <- 2 * X[, 1] * W + rnorm(300, sd = 0.3)
forest <- causal_forest(X, Y, W, num.trees = 100, stages = 1)
rate <- rank_average_treatment_effect(forest, X[, 1], R = 50)
rate
plot(rate)
}

\name{estimate_group_effects}
\alias{estimate_group_effects}
\alias{compute_overlap}
\alias{compute_balance}
\alias{test_instrument_strength}
\title{Group effects and diagnostics}
\description{
\code{estimate_group_effects} averages the effect within groups, and tests their differences.
\code{compute_overlap} describes the propensity of each arm. \code{compute_balance} gives the
standardized differences between the arms, before and after weighting.
\code{test_instrument_strength} gives the first stage of an instrumental forest.
}
\usage{
estimate_group_effects(forest, groups, ...)
compute_overlap(forest, ...)
compute_balance(forest, A = NULL, ...)
test_instrument_strength(forest, ...)
}
\arguments{
  \item{forest}{A fitted forest.}
  \item{groups}{A label for each training row, or \code{NA} for none.}
  \item{A}{Covariates in place of the features, with a row for each training row.}
  \item{...}{Further roles and options; see \code{\link{list_options}}.}
}
\value{
An \link{rtree_table}, or for \code{estimate_group_effects} a list of the tables \code{effects}
and \code{differences}.
}
\examples{
X <- matrix(runif(600), 300)
W <- rbinom(300, 1, 0.5)
Y <- 2 * X[, 1] * W + rnorm(300, sd = 0.3)
forest <- causal_forest(X, Y, W, num.trees = 100, stages = 1)
estimate_group_effects(forest, X[, 1] > 0.5)
compute_balance(forest)
}

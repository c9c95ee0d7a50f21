\name{estimate_target_effect}
\alias{estimate_target_effect}
\alias{compute_target_overlap}
\alias{compute_sensitivity}
\alias{benchmark_confounding}
\alias{estimate_dose_response}
\title{Target populations, sensitivity and doses}
\description{
\code{estimate_target_effect} gives the average effect in another population, and
\code{compute_target_overlap} says how well the training rows cover it.
\code{compute_sensitivity} bounds the average effect under an omitted confounder.
\code{benchmark_confounding} gives the strength of observed features as confounders, from a refit
without them. \code{estimate_dose_response} gives the mean outcome if every row had each dose of
a continuous treatment.
}
\usage{
estimate_target_effect(
  forest, newdata, target.weights = NULL, target.clusters = NULL, ...
)
compute_target_overlap(
  forest, newdata, target.weights = NULL, target.clusters = NULL, ...
)
compute_sensitivity(
  forest, outcome.share = 0.03, treatment.share = 0.03, correlation = 1,
  null.effect = 0, ...
)
benchmark_confounding(forest, columns, ...)
estimate_dose_response(forest, doses = NULL, ...)
}
\arguments{
  \item{forest}{A fitted forest.}
  \item{newdata}{The features of a sample from the target population.}
  \item{target.weights, target.clusters}{The weights and the clusters of that sample.}
  \item{outcome.share}{The share of the outcome's residual variance that the confounder
    explains.}
  \item{treatment.share}{The share of the variance of the inverse-propensity weights that it
    explains.}
  \item{correlation}{The correlation between the two errors that it causes. Vectors of these
    three give a row for each scenario.}
  \item{null.effect}{The effect that the robustness values refer to.}
  \item{columns}{Feature names or indices.}
  \item{doses}{The doses. The default is 21, from the 5\% to the 95\% quantile.}
  \item{...}{Further roles and options; see \code{\link{list_options}}.}
}
\value{
An \link{rtree_table}, or for \code{estimate_target_effect} a list of the tables \code{effect}
and \code{overlap}.
}
\examples{
X <- matrix(runif(600), 300)
W <- rbinom(300, 1, 0.5)
Y <- 2 * X[, 1] * W + rnorm(300, sd = 0.3)
forest <- causal_forest(X, Y, W, num.trees = 100, stages = 1)
compute_sensitivity(forest, c(0.03, 0.1), 0.03)
estimate_target_effect(forest, X[1:100, ])$effect
}

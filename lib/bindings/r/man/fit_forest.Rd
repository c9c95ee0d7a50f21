\name{fit_forest}
\alias{fit_forest}
\alias{fit_tree}
\alias{fit_kernel}
\alias{compute_loss}
\title{Forests, trees and kernels for any score}
\description{
These fit a forest, one pruned tree, or a local polynomial whose bandwidths are chosen from the
data. \code{compute_loss} gives a model's mean loss on test data, for model selection.
}
\usage{
fit_forest(X, Y, score = "mean", ...)
fit_tree(X, Y, score = "mean", ...)
fit_kernel(X, Y = NULL, score = if (is.null(Y)) "density" else "mean", ...)
compute_loss(object, X, Y = NULL, ...)
}
\arguments{
  \item{X}{The features: a numeric matrix, a sparse matrix of the Matrix package, or a data
    frame. See \link{rtreestats-package} for the column classes.}
  \item{Y}{The outcome. A density has none.}
  \item{score}{What to estimate: \code{"mean"}, \code{"probability"}, \code{"quantile"},
    \code{"expectile"}, \code{"huber"}, \code{"gaussian"}, \code{"poisson"}, \code{"bernoulli"},
    \code{"exponential"}, \code{"gamma"}, \code{"causal"}, \code{"multi_arm"},
    \code{"instrumental"}, \code{"survival"}, \code{"causal_survival"} or, for a kernel,
    \code{"density"}.}
  \item{object}{A fitted model.}
  \item{...}{Further roles, such as \code{W}, and options; see \code{\link{list_options}}.}
}
\value{
A model for \code{\link{predict.rtree_forest}}; for \code{compute_loss}, a number.
}
\examples{
X <- matrix(runif(400), 200)
Y <- 2 * (X[, 1] > 0.5) + rnorm(200, sd = 0.3)
tree <- fit_tree(X, Y)
tree
compute_loss(tree, X, Y)
predict(fit_forest(X, rpois(200, exp(X[, 1])), "poisson"), X[1:2, ])
}

\name{predict.rtree_forest}
\alias{predict.rtree_forest}
\alias{predict.rtree_tree}
\alias{predict.rtree_kernel}
\alias{confint.rtree_model}
\title{Predictions and confidence intervals}
\description{
Estimates at new rows, or at the training rows if \code{newdata} is \code{NULL}. A forest
predicts its training rows out of bag.
}
\usage{
\method{predict}{rtree_forest}(object, newdata = NULL, ...)
\method{predict}{rtree_tree}(object, newdata = NULL, type = NULL, ...)
\method{predict}{rtree_kernel}(object, newdata = NULL, estimate.variance = FALSE, ...)
\method{confint}{rtree_model}(object, parm, level = 0.95, newdata = NULL, ...)
}
\arguments{
  \item{object}{A fitted model.}
  \item{newdata}{Rows with the features of the fit. Columns are matched by name if all the names
    are present, and otherwise by position.}
  \item{type}{\code{"estimate"} or, for a policy tree, its default \code{"action"}.}
  \item{estimate.variance}{Whether to add \code{variance.estimates}, the squared standard
    errors.}
  \item{parm}{The outputs, by name or index.}
  \item{level}{The confidence level.}
  \item{...}{The arguments under Details, and the options of a prediction; see
    \code{\link{list_options}}.}
}
\details{
The method for forests takes the arguments of grf's methods, in their order:

\describe{
  \item{\code{num.threads}, \code{estimate.variance}}{For every forest.}
  \item{\code{linear.correction.variables}, \code{ll.lambda}}{For regression and causal forests: the features
    of a local linear correction, and its ridge penalty (0.01 by default) for features of unit
    variance. Unless the fit has these \code{linear_columns}, each call grows a random forest with them.}
  \item{\code{quantiles}}{The levels, for a quantile forest.}
  \item{\code{drop}}{Whether to drop dimensions of length 1, for several outcomes or contrasts.}
  \item{\code{failure.times}, \code{prediction.times}, \code{prediction.type}}{For a survival forest: the times;
    \code{"curve"} for all of them in each row, or \code{"time"} for one time in each row; and the estimator.}
}
}
\value{
A model with one output gives a data frame with \code{predictions} and, if requested,
\code{variance.estimates}. Out of bag, regression and causal forests add \code{debiased.error}
and \code{excess.error}, whose sum is the row's squared error or R-loss. The second is the part
that more trees would remove.

Other models give a list with the same names, whose elements have a column for each output. The
predictions of multi-arm and \code{lm_forest} models are arrays of rows x contrasts x outcomes. A
survival forest adds \code{failure.times}. A policy tree gives a factor of arms.

\code{confint} gives pointwise intervals, as a matrix of rows x bounds, or as an array of rows x
outputs x bounds.
}
\examples{
X <- matrix(runif(400), 200)
Y <- 2 * (X[, 1] > 0.5) + rnorm(200, sd = 0.3)
forest <- regression_forest(X, Y)
predict(forest, X[1:2, ], estimate.variance = TRUE)
confint(forest, newdata = X[1:2, ])
}

\name{rtree_table}
\alias{rtree_table}
\alias{tidy.rtree_table}
\alias{confint.rtree_table}
\alias{plot.rtree_table}
\alias{print.rtree_coefficients}
\alias{coef.rtree_coefficients}
\alias{tidy.rtree_coefficients}
\alias{confint.rtree_coefficients}
\alias{plot.rtree_coefficients}
\alias{tidy.rtree_rank_effect}
\alias{confint.rtree_rank_effect}
\title{Tables of results}
\description{
A table is a data frame. A table of estimates has the columns \code{estimate}, \code{std_error},
\code{statistic}, \code{p_value}, \code{lower} and \code{upper}. \code{plot} draws the estimates
with their intervals, as a curve if they depend on a dose, a budget or a time.
}
\usage{
\method{tidy}{rtree_table}(x, ...)
\method{confint}{rtree_table}(object, parm, level = attr(object, "level"), ...)
\method{plot}{rtree_table}(x, ...)
\method{print}{rtree_coefficients}(x, ...)
\method{coef}{rtree_coefficients}(object, ...)
\method{tidy}{rtree_coefficients}(x, ...)
\method{confint}{rtree_coefficients}(object, ...)
\method{plot}{rtree_coefficients}(x, ...)
\method{tidy}{rtree_rank_effect}(x, ...)
\method{confint}{rtree_rank_effect}(object, ...)
}
\arguments{
  \item{x, object}{A table, or a result of \code{\link{best_linear_projection}},
    \code{\link{test_calibration}} or \code{\link{rank_average_treatment_effect}}.}
  \item{parm}{The rows, by name or index.}
  \item{level}{The confidence level, which must equal the option \code{confidence} of the call
    that made the table.}
  \item{...}{Arguments of the underlying \code{plot}, \code{print} or \code{confint} method.}
}
\value{
\code{tidy} gives a data frame with that generic's usual column names, \code{confint} a matrix of
bounds, and \code{coef} a vector.
}
\examples{
X <- matrix(runif(600), 300)
W <- rbinom(300, 1, 0.5)
Y <- 2 * X[, 1] * W + rnorm(300, sd = 0.3)
forest <- causal_forest(X, Y, W, num.trees = 100, stages = 1)
projection <- best_linear_projection(forest, X, confidence = 0.9)
tidy(projection)
confint(projection)
}

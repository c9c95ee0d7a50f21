\name{variable_importance}
\alias{variable_importance}
\alias{split_frequencies}
\alias{compute_permutation_importance}
\alias{compute_partial_dependence}
\alias{compute_shap}
\alias{plot.rtree_dependence}
\title{Explaining a forest}
\description{
\code{split_frequencies} counts the splits on each feature by depth, and
\code{variable_importance} weighs those counts. \code{compute_permutation_importance} gives the
rise in out-of-bag loss when a feature is shuffled. \code{compute_partial_dependence} gives the
mean prediction when features are set to each row of a grid. \code{compute_shap} gives exact
TreeSHAP values.
}
\usage{
variable_importance(forest, decay.exponent = 2, max.depth = 4)
split_frequencies(forest, max.depth = 4)
compute_permutation_importance(forest, columns = NULL, ...)
compute_partial_dependence(forest, columns, grid = NULL, newdata = NULL, ...)
compute_shap(forest, newdata = NULL, background = NULL, ...)
\method{plot}{rtree_dependence}(x, ...)
}
\arguments{
  \item{forest}{A fitted forest.}
  \item{decay.exponent}{A split at depth d, counting from 1, has the weight d to the minus this
    power.}
  \item{max.depth}{The number of depths to count.}
  \item{columns}{Feature names or indices.}
  \item{grid}{Values of the features in \code{columns}. The default crosses their levels or
    quantiles.}
  \item{newdata}{The rows to explain, or to average over. The default is the training rows.}
  \item{background}{The rows over which omitted features are averaged. The default is the
    training rows.}
  \item{x}{A result of \code{compute_partial_dependence}.}
  \item{...}{Further roles and options, or graphical parameters for \code{plot}.}
}
\value{
\code{variable_importance} gives a matrix of features x 1, and \code{split_frequencies} one of
depths x features. \code{compute_shap} gives a matrix with a column for each feature and then the
baseline, whose rows sum to the predictions; several outputs add a third dimension. The others
give data frames.
}
\examples{
X <- matrix(runif(400), 200)
Y <- 2 * (X[, 1] > 0.5) + rnorm(200, sd = 0.3)
forest <- regression_forest(X, Y)
variable_importance(forest)
compute_shap(forest, X[1:2, ])
plot(compute_partial_dependence(forest, 1))
}

\name{summary.rtree_model}
\alias{summary.rtree_model}
\alias{print.rtree_model}
\alias{print.rtree_forest}
\alias{print.rtree_summary}
\alias{tidy.rtree_forest}
\alias{tidy.rtree_tree}
\alias{tidy.rtree_kernel}
\alias{plot.rtree_forest}
\alias{plot.rtree_tree}
\alias{plot.rtree_kernel}
\alias{tidy}
\title{Printing, summarizing and plotting models}
\description{
\code{summary} gives the average effect, the calibration and the variable importance of a forest,
where they apply; the nodes of a tree; and the bandwidths of a kernel. \code{plot} draws a
forest's variable importance, a tree, or the curve of a kernel with one feature. \code{tidy} is
the generic of the generics package.
}
\usage{
\method{summary}{rtree_model}(object, ...)
\method{print}{rtree_model}(x, ...)
\method{print}{rtree_forest}(x, decay.exponent = 2, max.depth = 4, ...)
\method{print}{rtree_summary}(x, digits = 3, ...)
\method{tidy}{rtree_forest}(x, conf.level = 0.95, conf.int = TRUE, ...)
\method{tidy}{rtree_tree}(x, ...)
\method{tidy}{rtree_kernel}(x, newdata = NULL, conf.level = 0.95, ...)
\method{plot}{rtree_forest}(x, ...)
\method{plot}{rtree_tree}(x, include.na.path = NULL, cex = 0.7, ...)
\method{plot}{rtree_kernel}(x, ...)
}
\arguments{
  \item{object}{A fitted model.}
  \item{x}{A fitted model, or its summary.}
  \item{decay.exponent, max.depth}{As in \code{\link{variable_importance}}.}
  \item{digits}{The number of significant digits.}
  \item{conf.level, conf.int}{The level of the intervals, and whether to include them.}
  \item{newdata}{Rows with the features of the fit. Columns are matched by name if all the names
    are present, and otherwise by position.}
  \item{include.na.path}{Whether to show where missing values go. The default is whether the
    training data has any.}
  \item{cex}{The size of the labels.}
  \item{...}{Roles and options for \code{summary} and \code{tidy}, and graphical parameters for
    \code{plot}.}
}
\value{
\code{summary} gives a list of tables. \code{tidy} gives a data frame: the average effects of a
forest with a treatment, the variable importance of any other, a tree's nodes, or a kernel's
estimates. The others return \code{x} invisibly.
}
\examples{
X <- matrix(runif(600), 300)
W <- rbinom(300, 1, 0.5)
Y <- 2 * X[, 1] * W + rnorm(300, sd = 0.3)
forest <- causal_forest(X, Y, W, num.trees = 100, stages = 1)
summary(forest)
tidy(forest)
plot(fit_tree(X, Y))
}

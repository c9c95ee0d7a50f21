\name{get_nodes}
\alias{get_nodes}
\alias{get_leaf_boxes}
\alias{get_leaf_intervals}
\alias{export_tree}
\alias{compute_tree_sise}
\alias{compute_pruning_path}
\alias{refit_tree}
\alias{fit_grid_tree}
\alias{fit_partition_tree}
\title{Inspecting and refitting a tree}
\description{
The first five describe a tree: its nodes, the box and the confidence interval of each leaf, its
text, and its sample integrated squared error. \code{compute_pruning_path} gives the
cross-validated error of each pruned subtree. The last three estimate the cells of a given
partition: another tree's, a grid, or a table of nodes.
}
\usage{
get_nodes(tree)
get_leaf_boxes(tree)
get_leaf_intervals(tree, level = 0.95)
export_tree(tree, format = c("rules", "dot", "json"))
compute_tree_sise(tree)
compute_pruning_path(X, Y, score = "mean", ...)
refit_tree(tree, X, Y, ...)
fit_grid_tree(X, Y, cuts, score = "mean", ...)
fit_partition_tree(X, Y, nodes, score = "mean", ...)
}
\arguments{
  \item{tree}{A fitted tree.}
  \item{level}{The confidence level.}
  \item{format}{Rules, Graphviz or JSON.}
  \item{X}{The features: a numeric matrix, a sparse matrix of the Matrix package, or a data
    frame. See \link{rtreestats-package} for the column classes.}
  \item{Y}{The outcome.}
  \item{score}{What to estimate, such as \code{"mean"}, \code{"poisson"} or \code{"causal"}; see
    \code{\link{fit_forest}}.}
  \item{cuts}{A list with the thresholds of each feature, or of the features that it names.}
  \item{nodes}{A matrix with a row for each node, the root first, of the feature, the threshold,
    and the left and right child. A leaf is \code{NA}. An optional fifth column is 1 to send
    missing values right. For a factor, further columns list the levels that go right. All
    indices count from 1.}
  \item{...}{Further roles and options; see \code{\link{list_options}}.}
}
\value{
\code{get_nodes} and \code{compute_pruning_path} give data frames. Node 1 is the root. The boxes
and the intervals are lists of the matrices \code{lower} and \code{upper}, with a row for each
leaf. \code{export_tree} gives a string, and the fits give trees.
}
\examples{
X <- matrix(runif(400), 200)
Y <- 2 * (X[, 1] > 0.5) + rnorm(200, sd = 0.3)
tree <- fit_tree(X, Y, honesty = TRUE)
get_nodes(tree)
get_leaf_intervals(tree)
fit_grid_tree(X, Y, list(0.5, 0.5))
}

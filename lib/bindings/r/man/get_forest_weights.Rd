\name{get_forest_weights}
\alias{get_forest_weights}
\alias{get_tree}
\alias{get_leaf_node}
\alias{merge_forests}
\title{The weights and the trees of a forest}
\description{
\code{get_forest_weights} gives the weight of each training row in each estimate. A boosted
estimate is not a weighted mean, so a boosted forest gives the weights of a similar random
forest, with a warning. \code{get_tree} extracts a tree, and \code{get_leaf_node} finds the
leaves of rows.

\code{merge_forests} joins forests of the same data and options. Shards of one forest, grown with
one \code{seed} and the options \code{shards} and \code{shard}, give exactly that forest. A model
has only one seed, so for forests with different seeds the result has the trees of the first, and
as many newly grown trees as the others have.
}
\usage{
get_forest_weights(forest, newdata = NULL, num.threads = NULL, ...)
get_tree(forest, index, stage = 1)
get_leaf_node(tree, newdata, node.id = TRUE)
merge_forests(forest_list, compute.oob.predictions = TRUE)
}
\arguments{
  \item{forest}{A fitted forest.}
  \item{newdata}{Rows with the features of the fit. For the weights, \code{NULL} selects the
    training rows, out of bag.}
  \item{num.threads}{The maximum thread count. The default is that of the fit.}
  \item{index}{The number of the tree, or of the booster.}
  \item{stage}{The boosting round whose tree is extracted.}
  \item{tree}{A fitted tree.}
  \item{node.id}{Whether to give a node number for each row, rather than a list of rows for each
    leaf.}
  \item{forest_list}{A list of forests.}
  \item{compute.oob.predictions}{Whether the result stores its out-of-bag predictions.}
  \item{...}{Further roles and options; see \code{\link{list_options}}.}
}
\value{
\code{get_forest_weights} gives a \code{dgCMatrix} of queries x training rows.
\code{get_leaf_node} gives node numbers, or a list of the rows in each leaf. \code{merge_forests}
gives a forest.

\code{get_tree} gives a tree like that of \code{\link{fit_tree}}, with the fields
\code{drawn_samples}, \code{num_samples} and \code{nodes}. A node has \code{is_leaf}. A split has
\code{split_variable}, \code{split_value}, \code{send_missing_left}, \code{left_child},
\code{right_child} and, for a factor, \code{left_levels}. A leaf has the \code{samples} that
estimate it, and their means in \code{leaf_stats}.
}
\examples{
X <- matrix(runif(400), 200)
Y <- 2 * (X[, 1] > 0.5) + rnorm(200, sd = 0.3)
shards <- lapply(1:2, function(shard) {
  regression_forest(X, Y, num.trees = 100, seed = 1, stages = 1, shards = 2, shard = shard)
})
forest <- merge_forests(shards)
get_leaf_node(get_tree(forest, 1), X[1:3, ])
}

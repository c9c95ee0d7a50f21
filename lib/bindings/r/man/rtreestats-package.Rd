\name{rtreestats-package}
\alias{rtreestats-package}
\alias{rtreestats}
\title{Honest forests, boosting, trees and kernels}
\description{
The R interface of the rtree library. A script for the grf package runs after its
\code{library()} line is changed: see \code{\link{regression_forest}} and
\code{\link{causal_forest}}. The other estimators are \code{\link{fit_forest}},
\code{\link{fit_tree}}, \code{\link{fit_kernel}} and \code{\link{panel_forest}}.
}
\details{
\strong{Data frames.} Numeric and logical columns are numbers. Factors and character columns are
split as sets of levels, and ordered factors by their order. \code{Date}, \code{POSIXt} and
\code{difftime} columns become seconds. \code{NA} is a missing value, which the splits handle. An
unordered level that the training data lacks gives a warning.

\strong{Seeds.} Without the argument \code{seed}, a fit draws one from R's generator, so
\code{set.seed()} makes it reproducible. A model does not depend on the thread count.

\strong{Storage.} \code{saveRDS()} and \code{parallel::mclapply()} transfer whole models, with
their training data. \code{\link{save_model}} writes the library's own format.

\strong{Long calls.} An interrupt cancels a call. The option \code{progress} is \code{TRUE} for a
bar that appears after two seconds, \code{FALSE} for none, or a function of \code{phase},
\code{done} and \code{total}. Its default is \code{getOption("rtreestats.progress",
interactive())}. \code{options(rtreestats.threads = )} sets the default thread count, which is
otherwise the number of available cores.

\strong{Conditions.} Errors have the class \code{rtree_error} and a subclass such as
\code{rtree_invalid_data}, \code{rtree_invalid_option} or \code{rtree_unsupported}. Warnings have
the class \code{rtree_warning}.
}
\examples{
X <- matrix(runif(600), 300)
W <- rbinom(300, 1, 0.5)
Y <- 2 * X[, 1] * W + rnorm(300, sd = 0.3)
forest <- causal_forest(X, Y, W)
summary(forest)
}

\name{compute_sise}
\alias{compute_sise}
\alias{compute_holdout_ise}
\alias{compute_holdout_mse}
\alias{compute_cell_moments}
\alias{compute_exact_ise}
\alias{compute_exact_mse}
\alias{compute_exact_mise}
\title{Squared error from data or from a known distribution}
\description{
\code{compute_sise} estimates the integrated squared error (ISE) of the cell means of a partition
that was chosen without these outcomes. The holdout functions estimate the ISE of one model, and
each test row's mean squared error (MSE) over training sets. \code{compute_cell_moments}
integrates a known distribution over cells, and the exact functions give the ISE, the MSE and the
mean ISE from those moments.
}
\usage{
compute_sise(Y, cells, ...)
compute_holdout_ise(Y, predictions, ...)
compute_holdout_mse(Y, predictions, ...)
compute_cell_moments(population, lower, upper, support = NULL, ...)
compute_exact_ise(moments, predictions)
compute_exact_mse(moments, n, points)
compute_exact_mise(moments, n)
}
\arguments{
  \item{Y}{The outcome.}
  \item{cells}{The cell label of each row.}
  \item{predictions}{A prediction for each row, or for \code{compute_exact_ise} each cell.
    \code{compute_holdout_mse} takes a column for each of several independent training sets.}
  \item{population}{A function of one point that returns the mean and the variance of the outcome
    there, and the density of the features.}
  \item{lower, upper}{The corners of the cells, as cells x dimensions; see
    \code{\link{get_leaf_boxes}}.}
  \item{support}{A box to which the cells are clipped, whose two rows are its lower and upper
    corner.}
  \item{moments}{A result of \code{compute_cell_moments}.}
  \item{n}{The number of training rows.}
  \item{points}{A row for each point, with its cell's index, its mean and its variance.}
  \item{...}{Further roles and options; see \code{\link{list_options}}.}
}
\value{
\code{compute_sise} gives a number. \code{compute_exact_ise} and \code{compute_exact_mise} give a
named vector with the \code{total} and its parts. The others give an \link{rtree_table}.
}
\examples{
moments <- compute_cell_moments(function(x) c(x, 0.5, 1), c(0, 0.5), c(0.5, 1))
compute_exact_mise(moments, 100)
}

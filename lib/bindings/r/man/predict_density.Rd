\name{predict_density}
\alias{predict_density}
\alias{predict_derivatives}
\alias{get_bandwidths}
\alias{get_kernel_weights}
\alias{get_kernel_constants}
\alias{match_kernels}
\alias{predict_as_kernel}
\title{Results of a kernel estimator}
\description{
The first four give the density of the features, the derivatives of the estimate, the bandwidths
and the weights of a \code{\link{fit_kernel}} model at each row. \code{get_kernel_constants}
tabulates the kernel shapes. \code{match_kernels} fits kernels to a forest's weights, and
\code{predict_as_kernel} predicts with them.
}
\usage{
predict_density(kernel, newdata = NULL, log = FALSE, ...)
predict_derivatives(kernel, newdata = NULL, order = 1, ...)
get_bandwidths(kernel, newdata = NULL, ...)
get_kernel_weights(kernel, newdata = NULL, ...)
get_kernel_constants()
match_kernels(forest, newdata, ...)
predict_as_kernel(forest, newdata, estimate.variance = FALSE, ...)
}
\arguments{
  \item{kernel}{A fitted kernel estimator.}
  \item{newdata}{Rows with the features of the fit. Columns are matched by name if all the names
    are present, and otherwise by position.}
  \item{log}{Whether to give the logarithm, computed without underflow.}
  \item{order}{1 or 2, and at most the degree of the fit.}
  \item{forest}{A fitted forest.}
  \item{estimate.variance}{Whether to add \code{variance.estimates}, the squared standard
    errors.}
  \item{...}{Further roles and options; see \code{\link{list_options}}.}
}
\value{
Densities are a vector, and weights a \code{dgCMatrix}. Bandwidths and derivatives are matrices
of rows x features; several outputs add a third dimension to the derivatives.
\code{predict_as_kernel} gives the fields of \code{predict()}. The others give data frames.
}
\examples{
x <- runif(200)
kernel <- fit_kernel(x, x^2 + rnorm(200, sd = 0.05))
predict_derivatives(kernel, 0.5)
get_bandwidths(kernel, 0.5)
}

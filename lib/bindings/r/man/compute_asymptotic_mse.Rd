\name{compute_asymptotic_mse}
\alias{compute_asymptotic_mse}
\alias{compute_cell_sides}
\alias{compute_cell_width}
\alias{compute_lipschitz_width}
\alias{compute_kernel_bandwidth}
\alias{compute_histogram_width}
\alias{compute_forest_asymptotics}
\title{Asymptotic error and optimal widths}
\description{
These give the asymptotic mean squared error of a cell mean at one point, and the cell sides,
local linear bandwidth and histogram width that minimise such an error.
\code{compute_forest_asymptotics} checks the conditions of Shiraishi, Nakamura and Suzuki (2023)
on a forest's subsample size.
}
\usage{
compute_asymptotic_mse(n, noise, density, gradient, widths, offsets = NULL)
compute_cell_sides(n, noise, density, gradient, ranges = NULL)
compute_cell_width(n, noise, density, slope, offset)
compute_lipschitz_width(n, noise, density, constant)
compute_kernel_bandwidth(n, noise, density, curvature, kernel = "gaussian")
compute_histogram_width(n, density, slope)
compute_forest_asymptotics(n, beta, omega, pi)
}
\arguments{
  \item{n}{The number of training rows.}
  \item{noise}{The variance of the outcome at the point.}
  \item{density}{The density of the features at the point.}
  \item{gradient, slope, curvature}{The first or second derivatives of the mean at the point. For
    a histogram, \code{slope} is that of the density.}
  \item{widths}{The sides of the cell.}
  \item{offsets, offset}{The distance from the point to the cell's centre, as a fraction of each
    side. \code{NULL} averages over the cell.}
  \item{ranges}{The maximum side in each dimension.}
  \item{constant}{The Lipschitz constant of the mean.}
  \item{kernel}{The name of the kernel shape.}
  \item{beta}{Each tree draws \code{n^beta} rows.}
  \item{omega}{The minimum fraction of a node's rows in each child.}
  \item{pi}{The minimum probability of splitting on each feature.}
}
\value{
A numeric vector. Those of \code{compute_lipschitz_width} and \code{compute_forest_asymptotics}
have names.
}
\examples{
compute_cell_sides(1000, noise = 0.5, density = 1, gradient = c(1, 2))
}

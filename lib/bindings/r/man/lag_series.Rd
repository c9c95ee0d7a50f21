\name{lag_series}
\alias{lag_series}
\title{A forecasting design}
\description{
Builds the features and the outcome for forecasting a series from its last values. Fit them with
the option \code{block_length}.
}
\usage{
lag_series(series, lags, horizon = 1)
}
\arguments{
  \item{series}{A vector, or a matrix with a row for each time.}
  \item{lags}{The number of past values in each row.}
  \item{horizon}{The number of steps ahead.}
}
\value{
A list of \code{X}, with the most recent values first, and \code{Y}. The last \code{horizon} rows
have \code{NaN} outcomes: they are the points to forecast.
}
\examples{
lag_series(1:6, lags = 2)
}

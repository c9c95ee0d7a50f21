\name{list_options}
\alias{list_options}
\title{Roles and options}
\description{
Lists the library's options. Functions accept these, and the roles below, through \code{...}.
}
\usage{
list_options()
}
\details{
A dot may replace each underscore in a key, and \code{NULL} selects the default. Options that
list features (\code{columns}, \code{linear_columns}, \code{outcome_columns} and
\code{treatment_columns}) take names or indices. These indices, \code{output}, \code{stage},
\code{shard} and \code{first_tree} count from 1, although the table gives the library's ranges,
which count from 0.

A role is a column of the data other than the features:

\tabular{ll}{
\code{Y}, \code{W}, \code{Z} \tab the outcome, the treatment and the instrument \cr
\code{D} \tab 1 where \code{Y} is an event time, and 0 where it is censored \cr
\code{exposure} \tab the exposure of the Poisson score \cr
\code{sample.weights}, \code{clusters} \tab the weight and the cluster label of each row \cr
\code{Y.hat}, \code{W.hat}, \code{Z.hat} \tab estimates of each given the features \cr
\code{tau.hat}, \code{compliance.score}, \code{debiasing.weights} \tab components of the doubly robust scores \cr
\code{subset} \tab the rows that a summary uses
}
}
\value{
A data frame with the \code{name}, \code{type}, \code{default}, \code{range}, \code{scope} and
\code{help} of each option.
}
\examples{
head(list_options()[c("name", "default")])
}

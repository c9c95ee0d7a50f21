\name{panel_forest}
\alias{panel_forest}
\alias{estimate_event_study}
\title{Difference-in-differences on panels}
\description{
Estimates the effect on the treated under parallel trends given the features. Adoption may be
staggered, and the panel unbalanced. A row is one unit in one period.
}
\usage{
panel_forest(X, Y, W, units, periods, num.trees = NULL, ...)
estimate_event_study(forest, confidence = 0.95)
}
\arguments{
  \item{X}{The features: a numeric matrix, a sparse matrix of the Matrix package, or a data
    frame. See \link{rtreestats-package} for the column classes.}
  \item{Y}{The outcome.}
  \item{W}{0 before the unit's adoption, and 1 from then on.}
  \item{units}{The unit of each row.}
  \item{periods}{The time of each row: numbers, dates or an ordered factor.}
  \item{num.trees}{The number of trees of a random forest (2000 by default), or of boosters (at
    most 128 by default). A booster is a sequence of trees, so a boosted forest needs far fewer
    than grf's usual 2000.}
  \item{forest}{A result of \code{panel_forest}.}
  \item{confidence}{The level of the intervals.}
  \item{...}{Further roles and options; see \code{\link{list_options}}.}
}
\value{
\code{panel_forest} gives a forest for \code{predict()} with \code{newdata}, and for
\code{\link{average_treatment_effect}}. \code{estimate_event_study} gives a list of two tables:
the \code{effects} by periods since adoption, and \code{pre_trend}, the test that those before it
are 0.
}
\examples{
unit <- rep(1:60, each = 3)
period <- rep(1:3, 60)
W <- unit > 30 & period == 3
forest <- panel_forest(runif(60)[unit], period + 2 * W + rnorm(180), W, unit, period)
average_treatment_effect(forest)
estimate_event_study(forest)
}

\name{learn_policy}
\alias{learn_policy}
\alias{compute_rewards}
\alias{fit_policy_tree}
\alias{estimate_policy_value}
\alias{allocate_budget}
\alias{compute_allocation}
\title{Treatment policies and budgets}
\description{
\code{compute_rewards} gives a doubly robust score of each row's outcome under each arm, net of
costs. \code{fit_policy_tree} finds the tree with the largest total reward, exactly up to a
\code{max_depth} of 3. \code{learn_policy} does both, and estimates the tree's value by
cross-fitting. \code{estimate_policy_value} evaluates a policy that was not learned from these
rows.

\code{compute_allocation} spends a budget where the effects per unit of cost are largest, and
\code{allocate_budget} estimates the gain of doing so at each budget.
}
\usage{
learn_policy(forest, costs = NULL, ...)
compute_rewards(forest, costs = NULL, ...)
fit_policy_tree(X, rewards, ...)
estimate_policy_value(forest, actions, costs = NULL, ...)
allocate_budget(forest, effects, costs, budgets = NULL, ...)
compute_allocation(effects, costs, budget, ...)
}
\arguments{
  \item{forest}{A fitted forest.}
  \item{costs}{The cost of each arm besides the control: one value, one for each arm, or a matrix
    with a row for each row of the data.}
  \item{X}{The features: a numeric matrix, a sparse matrix of the Matrix package, or a data
    frame. See \link{rtreestats-package} for the column classes.}
  \item{rewards}{A matrix of rows x arms, with the control first. Its column names label the
    arms.}
  \item{actions}{The arm of each training row, as a label or as a code from 0. A list or a matrix
    holds two policies to compare.}
  \item{effects}{Each row's estimated effect of each arm besides the control. For
    \code{allocate_budget} they must not depend on these rows' outcomes, and further columns may
    hold a second rule.}
  \item{budgets, budget}{Mean costs per row. The default is 21 budgets, from 0 to the most that a
    rule can spend.}
  \item{...}{Further roles and options; see \code{\link{list_options}}.}
}
\value{
\code{learn_policy} gives a list of the \code{tree} and its \code{value}. A value is an
\link{rtree_table} with the policy's mean outcome, and its differences from giving every row one
arm. Rewards and allocations are matrices of rows x arms, with the control first.
\code{allocate_budget} gives a table.
}
\examples{
X <- matrix(runif(600), 300)
W <- rbinom(300, 1, 0.5)
Y <- 2 * X[, 1] * W + rnorm(300, sd = 0.3)
forest <- causal_forest(X, Y, W, num.trees = 100, stages = 1)
policy <- learn_policy(forest, costs = 1, max_depth = 1)
policy$value
predict(policy$tree, X[1:3, ])
}

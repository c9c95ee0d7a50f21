options(rtreestats.threads = 1, rtreestats.progress = FALSE)

# A randomized trial whose effect is 2 X1, so that the average effect is 1.
simulate_trial <- function(n = 400) {
  set.seed(1)
  X <- matrix(runif(n * 3), n)
  W <- rbinom(n, 1, 0.5)
  list(X = X, W = W, Y = X[, 2] + 2 * X[, 1] * W + rnorm(n, sd = 0.3), n = n)
}

trial <- simulate_trial()
X <- trial$X
W <- trial$W
Y <- trial$Y
n <- trial$n
arms <- factor(sample(c("control", "email", "phone"), n, replace = TRUE))
causal <- causal_forest(X, Y, W, W.hat = 0.5, seed = 1)

fit_small_forest <- function(...) {
  regression_forest(X, Y, num.trees = 50, stages = 1, ...)
}

expect_near <- function(actual, expected, tolerance) {
  testthat::expect_gt(length(actual), 0)
  testthat::expect_lt(max(abs(actual - expected)), tolerance)
}

expect_same_model <- function(actual, expected) {
  testthat::expect_true(identical(actual$model, expected$model))
}

# Evaluates `code` on a device that records, and returns the number of drawing operations.
count_drawing_operations <- function(code) {
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  grDevices::dev.control("enable")
  force(code)
  length(grDevices::recordPlot()[[1]])
}

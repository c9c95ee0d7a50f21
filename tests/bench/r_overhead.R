# Usage: Rscript tests/bench/r_overhead.R LIBRARY [ROW_COUNT]
# Compares the CPU time of calls from the installed R package with that of the same calls from C.
# LIBRARY is a release build of librtree.a. Run it in the root of the checkout.
library(rtreestats)
options(rtreestats.threads = 1)

ROUND_COUNT <- 7
MIN_ROUND_SECONDS <- 0.2
FEATURE_COUNT <- 10

arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(c(arguments[-1], 10000)[[1]])
shared_object <- tempfile(fileext = ".so")
stopifnot(system2("cc", c(
  "-std=c23 -O2 -shared -fPIC -Iinclude tests/bench/r_overhead.c", shQuote(arguments[[1]]),
  "-pthread -lm -o", shared_object
)) == 0)
dyn.load(shared_object)

set.seed(1)
X <- matrix(rnorm(n * FEATURE_COUNT), n)
W <- rbinom(n, 1, plogis(X[, 3]))
Y <- W * pmax(X[, 1], 0) + X[, 2] * X[, 3] + rnorm(n)
first_row <- X[1, , drop = FALSE]
stopifnot(.C("create_fixture", c(X, Y, W), dim(X), status = 0L)$status == 0)
forest <- causal_forest(X, Y, W, seed = 1)

measure_seconds <- function(code) {
  sum(system.time(code)[c("user.self", "sys.self")])
}

# `code` is a value of the C enum `operation`. The rounds alternate between R and C.
compare_times <- function(name, code, row_count, call_from_r) {
  call_from_c <- function(count) {
    stopifnot(.C("run_operation", code, row_count, as.integer(count), status = 0L)$status == 0)
  }
  count <- 1
  while (measure_seconds(call_from_c(count)) < MIN_ROUND_SECONDS) count <- 2 * count
  seconds <- replicate(ROUND_COUNT, c(
    measure_seconds(call_from_c(count)), measure_seconds(for (i in seq_len(count)) call_from_r())
  ))
  milliseconds <- 1000 * apply(seconds, 1, median) / count
  cat(sprintf(
    "| %s | %.3f | %.3f | %.2f |\n", name, milliseconds[[1]], milliseconds[[2]],
    median(seconds[2, ] / seconds[1, ])
  ))
}

cat("| Call | C, ms | R, ms | Ratio |\n|---|---|---|---|\n")
compare_times("fit, with out-of-bag errors", 0L, n, \() causal_forest(X, Y, W, seed = 1))
compare_times("predict all rows", 1L, n, \() predict(forest, X))
compare_times("predict with variances", 2L, n, \() predict(forest, X, estimate.variance = TRUE))
compare_times("average effect", 3L, n, \() average_treatment_effect(forest))
compare_times("SHAP values", 4L, n, \() compute_shap(forest, X))
compare_times("predict one row", 1L, 1L, \() predict(forest, first_row))

# Usage: Rscript fit_causal_forest.R MODEL_PATH
# Fits the same causal forest as the C and Python programs in this directory.
library(rtreestats)

# Lehmer's generator gives 3 uniform numbers for each row.
states <- Reduce(\(state, i) (state * 48271) %% 2147483647, 1:900, 1, accumulate = TRUE)[-1]
uniform <- matrix(states / 2147483647, ncol = 3, byrow = TRUE)
index <- 0:299
X <- data.frame(
  age = replace(uniform[, 1], index %% 50 == 0, NA),
  region = c("east", "north", "west")[index %% 3 + 1]
)
W <- as.double(uniform[, 2] > 0.5)
Y <- 2 * W + index %% 3 + uniform[, 3]
forest <- causal_forest(X, Y, W, seed = 7)
stopifnot(abs(average_treatment_effect(forest)[["estimate"]] - 2) < 0.1)
save_model(forest, commandArgs(trailingOnly = TRUE))

step <- 2 * (X[, 2] > 0.5) + rnorm(n, sd = 0.1)

test_that("a tree finds a step, and numbers its nodes from 1", {
  tree <- fit_tree(X, step, max_leaves = 2, honesty = TRUE)
  nodes <- get_nodes(tree)
  expect_identical(nodes[c("column", "left", "parent")], data.frame(
    column = c(2, NA, NA), left = c(2, NA, NA), parent = c(NA, 1, 1)
  ))
  expect_near(predict(tree, rbind(c(0, 0, 0), c(1, 1, 1)))$predictions, c(0, 2), 0.1)
  expect_identical(get_leaf_boxes(tree)$upper[, 2], c(nodes$threshold[[1]], Inf))
  expect_equal(get_leaf_intervals(tree)$lower[[1]], confint(tree, newdata = c(0, 0, 0))[[1]])
  expect_match(export_tree(tree, "dot"), "digraph")
  expect_output(print(tree), "2 leaves")
  expect_identical(tidy(tree)$feature, c("X.2", NA, NA))
  expect_near(get_nodes(refit_tree(tree, X, -step))$estimate[2:3], c(0, -2), 0.1)
  expect_gt(count_drawing_operations(plot(tree)), 5)
  path <- compute_pruning_path(X, step)
  expect_near(path$cv_error[1:2], c(1, 0.01), 0.05)
  expect_gt(count_drawing_operations(plot(path)), 5)
})

test_that("given partitions have the means of their cells", {
  is_right <- X[, 2] > 0.3
  expected <- ave(step, is_right)
  tree <- fit_grid_tree(X, step, list(X.2 = 0.3))
  expect_equal(predict(tree, X)$predictions, expected)
  nodes <- rbind(c(2, 0.3, 2, 3), NA, NA)
  expect_equal(predict(fit_partition_tree(X, step, nodes), X)$predictions, expected)
  expect_equal(compute_tree_sise(tree), compute_sise(step, is_right))
  expect_equal(compute_loss(tree, X, step), mean((step - expected)^2))
  expect_equal(compute_holdout_ise(step, expected)$ise, mean((step - expected)^2))
  expect_equal(compute_holdout_mse(step, cbind(step - 1, step + 1))$mse, rep(1, n))
})

test_that("a kernel matches the Nadaraya-Watson formula", {
  kernel <- fit_kernel(X[, 1], Y, degree = 0, bandwidth = 0.2)
  weights <- dnorm(X[, 1], 0.4, 0.2)
  expect_equal(predict(kernel, 0.4)$predictions, weighted.mean(Y, weights))
  expect_equal(as.vector(get_kernel_weights(kernel, 0.4)), weights / sum(weights))
  expect_equal(c(get_bandwidths(kernel, 0.4)), 0.2)
  density <- fit_kernel(X[, 1], bandwidth = 0.2)
  expect_equal(predict_density(density, 0.4), mean(weights))
  expect_equal(predict_density(density, 0.4, log = TRUE), log(mean(weights)))
  expect_gt(count_drawing_operations(plot(kernel)), 5)
  expect_output(print(summary(kernel)), "Bandwidths")
  expect_equal(get_kernel_constants()["gaussian", "peak"], dnorm(0))
})

test_that("derivatives are rows x features x outputs", {
  outcomes <- cbind(X %*% 1:3, X %*% 4:6)
  derivatives <- predict_derivatives(fit_kernel(X, outcomes, bandwidth = 0.5), X[1:4, ])
  expect_equal(unname(derivatives[4, , ]), matrix(1:6, 3), tolerance = 1e-6)
})

test_that("a forest resembles a kernel", {
  forest <- fit_forest(X[, 2], step, trees = 200, stages = 1)
  expect_identical(unique(match_kernels(forest, 0.8)$point), 1)
  expect_near(predict_as_kernel(forest, 0.8)$predictions, 2, 0.1)
})

test_that("exact risks follow from the cell moments", {
  moments <- compute_cell_moments(\(x) c(x, 0.5, 1), c(0, 0.5), c(0.5, 1))
  expect_equal(moments$mean, c(0.25, 0.75))
  expect_equal(compute_exact_ise(moments, moments$mean)[["total"]], 0.5 + 1 / 48)
  expect_near(compute_exact_mise(moments, 1000)[["variance"]], (0.5 + 1 / 48) / 500, 1e-5)
  expect_near(compute_exact_mse(moments, 1000, c(2, 1, 0.5))$squared_bias, 1 / 16, 1e-6)
})

test_that("optimal widths minimise the asymptotic error", {
  get_mse <- function(width) compute_asymptotic_mse(1000, 0.5, 2, 3, width)
  expected <- optimize(get_mse, c(0.001, 1), tol = 1e-8)$minimum
  expect_equal(compute_cell_sides(1000, 0.5, 2, 3), expected, tolerance = 1e-4)
  expect_equal(compute_cell_width(1000, 0.5, 2, 3, sqrt(1 / 12)), expected, tolerance = 1e-4)
  expect_named(compute_lipschitz_width(1000, 0.5, 2, 3), c("width", "bound"))
  expect_equal(compute_kernel_bandwidth(1000, 0.5, 2, 3), (0.5 / (2 * sqrt(pi) * 18000))^0.2)
  expect_equal(compute_histogram_width(1000, 2, 3), (6 * 2 / 9000)^(1 / 3))
  expect_equal(compute_forest_asymptotics(10000, 0.5, 0.2, 0.5)[["subsample"]], 100)
  expect_error(compute_cell_sides(1000, 0.5, 2, 1:2, 1), "ranges has 1 elements")
})

test_that("lag_series builds a forecasting design", {
  design <- lag_series(1:5, lags = 2)
  expect_equal(unname(design$X), cbind(2:5, 1:4))
  expect_equal(design$Y, c(3, 4, 5, NaN))
})

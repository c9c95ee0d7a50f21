test_that("a regression forest predicts out of bag by default, with grf's fields", {
  forest <- regression_forest(X, Y, num.trees = 100, stages = 1)
  result <- predict(forest, estimate.variance = TRUE)
  expect_named(result, c("predictions", "variance.estimates", "debiased.error", "excess.error"))
  expect_equal(result$debiased.error + result$excess.error, (Y - result$predictions)^2)
  expect_equal(result$predictions, c(forest$predictions))
  expect_equal(as.vector(get_forest_weights(forest) %*% Y), result$predictions)
  expect_equal(
    as.vector(get_forest_weights(forest, X[1:5, ]) %*% Y), predict(forest, X[1:5, ])[, 1]
  )
  expect_named(predict(forest, X), "predictions")
  expect_identical(nrow(predict(forest, X[0, ])), 0L)
  uncached <- regression_forest(
    X, Y,
    num.trees = 100, stages = 1, seed = forest$seed, compute.oob.predictions = FALSE
  )
  expect_null(uncached$predictions)
  expect_identical(predict(uncached), predict(forest))
})

test_that("a fit with few trees warns only if out-of-bag predictions are missing", {
  expect_silent(regression_forest(X, Y, num.trees = 2))
  expect_warning(regression_forest(X, Y, num.trees = 2, stages = 1), "never out of bag")
})

test_that("the default is boosted, and stages = 1 is the random forest", {
  expect_output(print(causal), "boosters of up to")
  expect_output(print(regression_forest(X, Y, num.trees = 50, stages = 1)), "3 features, 50 trees")
  expect_output(print(boosted_regression_forest(X, Y, boost.steps = 3)), "up to 3 rounds")
})

test_that("grf's arguments set the library's options", {
  forest <- causal_forest(
    X, Y, W, 0, 0.5, 60,
    sample.fraction = 0.4, mtry = 2, min.node.size = 7, honesty = TRUE, honesty.fraction = 0.6,
    alpha = 0.1, ci.group.size = 3, imbalance.penalty = 0, stages = 1, seed = 5.7
  )
  expect_same_model(forest, fit_forest(
    X, Y, "causal",
    W = W, Y.hat = numeric(n), W.hat = rep(0.5, n), trees = 60, sample_fraction = 0.4, mtry = 2,
    min_leaf = 7, honesty = 1, honesty_fraction = 0.6, min_child_fraction = 0.1, group_size = 3,
    stages = 1, seed = 5
  ))
  expect_same_model(
    regression_forest(X, Y, num.tree = 50, min.node.size = 9, stages = 1, seed = 1),
    fit_forest(X, Y, trees = 50, min.split = 10, stages = 1, seed = 1)
  )
  expect_same_model(
    regression_forest(X, Y, num.trees = 50, tune.parameters = "all", stages = 1, seed = 1),
    fit_forest(X, Y, trees = 50, tune = TRUE, stages = 1, seed = 1)
  )
})

test_that("an argument without a counterpart is an error that says what to use", {
  expect_error(regression_forest(X, Y, imbalance.penalty = 1), "use alpha", class = "rtree_error")
  expect_error(causal_forest(X, Y, W, stabilize.splits = FALSE), "use min.node.size")
  expect_error(quantile_forest(X, Y, regression.splitting = TRUE), "use quantile_splits")
  expect_error(lm_forest(X, Y, W, gradient.weights = 1), "use a separate forest")
  expect_error(predict(causal, ll.weight.penalty = TRUE), "use ll.lambda")
  expect_error(regression_forest(X, Y, min_laef = 1), "min_leaf", class = "rtree_invalid_option")
  expect_error(regression_forest(X, Y, num.trees = 4, trees = 4), "two arguments set .* trees")
  expect_error(regression_forest(X, cbind(Y, Y)), "use multi_regression_forest")
})

test_that("a local linear forest extrapolates a linear function", {
  line <- 3 * X[, 1]
  query <- c(1.5, 0.5, 0.5)
  forest <- ll_regression_forest(X, line, num.trees = 50)
  expect_near(predict(forest, query, ll.lambda = 1e-8)$predictions, 4.5, 1e-3)
  expect_lt(predict(forest, query, linear.correction.variables = 2)$predictions, 3.1)
  plain <- regression_forest(X, line, num.trees = 50, stages = 1)
  expect_near(predict(plain, query, 1, 1e-8)$predictions, 4.5, 1e-3)
})

test_that("forests with several outputs name their columns", {
  forest <- multi_regression_forest(X, cbind(low = X[, 1], high = 10 + X[, 2]), num.trees = 8)
  expect_near(colMeans(predict(forest)$predictions)[c("low", "high")], c(0.5, 10.5), 0.05)

  classes <- factor(ifelse(X[, 1] > 0.5, "large", "small"), c("small", "large"))
  result <- predict(probability_forest(X, classes), c(0.9, 0.5, 0.5), estimate.variance = TRUE)
  expect_near(result$predictions[, c("small", "large")], c(0, 1), 0.05)
  expect_identical(dimnames(result$variance.estimates), list(NULL, c("small", "large")))

  forest <- quantile_forest(X, Y, num.trees = 100, stages = 1)
  expect_near(colMeans(Y <= predict(forest)$predictions), c(0.1, 0.5, 0.9), 0.06)
  expect_identical(dim(predict(forest, X, c(0.2, 0.8))$predictions), c(400L, 2L))
})

test_that("effects are arrays of rows x contrasts x outcomes", {
  first <- (arms == "email") + 2 * (arms == "phone") + rnorm(n, sd = 0.1)
  outcomes <- cbind(visits = first, sales = -2 * first)
  propensities <- c(phone = 0.3, email = 0.3, control = 0.4)
  forest <- multi_arm_causal_forest(X, outcomes, arms, W.hat = propensities, stages = 1, trees = 50)
  expected <- matrix(c(1, 2, -2, -4), 2)
  expect_equal(forest$W.hat[1, ], rev(propensities))
  predictions <- predict(forest)$predictions
  expect_identical(
    dimnames(predictions), list(NULL, c("email - control", "phone - control"), c("visits", "sales"))
  )
  expect_near(colMeans(predictions), expected, 0.1)
  expect_near(colMeans(get_scores(forest)), expected, 0.1)
  average <- average_treatment_effect(forest)
  expect_named(average, c("estimate", "std.err", "contrast", "outcome"))
  expect_near(average$estimate[average$outcome == "sales"], c(-2, -4), 0.1)
  expect_error(best_linear_projection(forest), "select one, as in output = 1")
  expect_equal(best_linear_projection(forest, output = 4)[[1]], average$estimate[[4]])

  doses <- cbind(a = rnorm(n), b = rnorm(n))
  forest <- lm_forest(X, doses %*% c(1, -1) + rnorm(n, sd = 0.1), doses, stages = 1, trees = 50)
  result <- predict(forest, X, estimate.variance = TRUE, drop = TRUE)
  expect_near(colMeans(result$predictions)[c("a", "b")], c(1, -1), 0.1)
  expect_identical(dim(result$variance.estimates), c(400L, 2L))
})

test_that("an instrumental forest removes confounding", {
  confounder <- rnorm(n)
  dose <- 2 * W + confounder
  forest <- instrumental_forest(X, dose + confounder, dose, W, Z.hat = 0.5, stages = 1, trees = 200)
  expect_near(average_treatment_effect(forest)[["estimate"]], 1, 0.2)
  expect_identical(forest$Z.hat, rep(0.5, n))
  expect_gt(test_instrument_strength(forest)["joint", "statistic"], 100)
})

test_that("survival forests estimate curves and effects", {
  event_time <- rexp(n, 1 + W)
  censoring_time <- rexp(n, 0.2)
  time <- pmin(event_time, censoring_time)
  event <- event_time <= censoring_time
  forest <- survival_forest(X, time, event, num.trees = 60, stages = 1)
  curves <- predict(forest)
  expect_identical(dim(curves$predictions), c(400L, length(curves$failure.times)))
  curves <- predict(forest, X, c(0.5, 1), prediction.type = "Nelson-Aalen")
  expect_near(colMeans(curves$predictions), (exp(-c(0.5, 1)) + exp(-c(1, 2))) / 2, 0.07)
  for (newdata in list(NULL, X)) {
    expect_equal(
      c(predict(forest, newdata, time, prediction.times = "time")$predictions),
      diag(predict(forest, newdata, time)$predictions)
    )
  }
  surv <- structure(cbind(time, event), class = "Surv", type = "right")
  expect_same_model(
    survival_forest(X, surv, num.trees = 60, stages = 1, seed = forest$seed), forest
  )

  forest <- causal_survival_forest(
    X, time, W, event, 0.5, "survival.probability", 0.5,
    num.trees = 60, stages = 1
  )
  expect_near(average_treatment_effect(forest)[["estimate"]], exp(-1) - exp(-0.5), 0.12)
})

test_that("get_tree describes the rows and the splits of a tree", {
  forest <- regression_forest(X, Y, num.trees = 50, stages = 1)
  tree <- get_tree(forest, 2)
  expect_identical(tree$num_samples, 200L)
  leaves <- which(vapply(tree$nodes, `[[`, TRUE, "is_leaf"))
  samples <- lapply(tree$nodes[leaves], `[[`, "samples")
  expect_length(intersect(unlist(samples), tree$drawn_samples), 100)
  expect_equal(get_leaf_node(tree, X[unlist(samples), ]), rep(leaves, lengths(samples)))
  leaf <- tree$nodes[[leaves[[1]]]]
  expect_equal(predict(tree, X[leaf$samples[[1]], ])$predictions, leaf$leaf_stats[["avg_Y"]])
  expect_lte(max(X[leaf$samples, tree$nodes[[1]]$split_variable]), tree$nodes[[1]]$split_value)
  expect_setequal(unlist(get_leaf_node(tree, X, node.id = FALSE)), seq_len(n))
  expect_error(get_tree(forest, 51), "index must be an integer from 1 to 50, got 51")
  expect_identical(sum(split_frequencies(forest, 2)[1, ]), 50)
  expect_gt(get_tree(causal, 1, stage = 2)$num_samples, 0)
})

test_that("merge_forests joins shards exactly, and totals the trees of other seeds", {
  fit <- function(...) regression_forest(X, Y, num.trees = 100, stages = 1, ...)
  whole <- fit(seed = 1)
  merged <- merge_forests(lapply(2:1, \(shard) fit(seed = 1, shards = 2, shard = shard)))
  expect_identical(predict(merged), predict(whole))
  expect_output(print(merge_forests(list(whole, fit(seed = 2)))), "200 trees")
  expect_error(merge_forests(list(whole, fit(seed = 2, mtry = 1))), "differ in their options")
  expect_error(merge_forests(list(whole, whole)), "given twice")
})

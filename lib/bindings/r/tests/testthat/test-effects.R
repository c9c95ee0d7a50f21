test_that("the average effect is the mean of the doubly robust scores", {
  average <- average_treatment_effect(causal)
  expect_named(average, c("estimate", "std.err"))
  expect_near(average[["estimate"]], mean(2 * X[, 1]), 0.1)
  residuals <- Y - causal$Y.hat - (W - causal$W.hat) * predict(causal)$predictions
  scores <- predict(causal)$predictions + (W - 0.5) / 0.25 * residuals
  expect_equal(get_scores(causal), scores)
  expect_equal(
    average, c(estimate = mean(scores), std.err = sd(scores) / sqrt(n)), tolerance = 0.01
  )
  for (target in c("treated", "control", "overlap")) {
    expect_near(average_treatment_effect(causal, target)[["estimate"]], 1, 0.15)
  }
  expect_near(average_treatment_effect(causal, method = "TMLE")[["estimate"]], 1, 0.15)
})

test_that("subset takes a mask or indices, with arguments of either length", {
  rows <- rev(which(X[, 1] > 0.5))
  expected <- average_treatment_effect(causal, subset = X[, 1] > 0.5)
  expect_near(expected[["estimate"]], 1.5, 0.15)
  expect_identical(average_treatment_effect(causal, subset = rows), expected)
  weights <- (W[rows] - 0.5) / 0.25
  expect_equal(get_scores(causal, rows, debiasing.weights = weights), get_scores(causal)[rows])
  expect_equal(
    best_linear_projection(causal, X[rows, ], rows), best_linear_projection(causal, X, rows)
  )
  expect_error(average_treatment_effect(causal, subset = c(1, n + 1)), "distinct indices")
})

test_that("an assignment to W.hat changes the summaries", {
  edited <- causal
  edited$W.hat <- rep(0.4, n)
  expect_identical(get_scores(edited), get_scores(causal, W.hat = 0.4))
  expect_gt(max(abs(get_scores(edited) - get_scores(causal))), 0.1)
})

test_that("the projection is the regression of the scores", {
  projection <- best_linear_projection(causal, X[, 1:2])
  expect_equal(unname(coef(projection)), unname(coef(lm(get_scores(causal) ~ X[, 1:2]))))
  expect_identical(dimnames(projection), list(
    c("(Intercept)", "A1", "A2"), c("Estimate", "Std. Error", "t value", "Pr(>|t|)")
  ))
  expect_near(confint(projection, "A1"), 2, 0.5)
  expect_error(confint(projection, level = 0.9), "confidence = 0.9")
  expect_identical(tidy(projection)$std.error, unname(projection[, 2]))
  expect_output(print(projection), "HC3.*\\*\\*\\*")
  expect_equal(best_linear_projection(causal)[[1]], average_treatment_effect(causal)[[1]])
})

test_that("calibration and importance find the heterogeneity", {
  calibration <- test_calibration(causal)
  expect_near(
    calibration[c("mean.forest.prediction", "differential.forest.prediction"), 1], 1, 0.25
  )
  expect_identical(dim(variable_importance(causal)), c(3L, 1L))
  expect_identical(which.max(variable_importance(causal)), 1L)
  importance <- compute_permutation_importance(causal, 2:1)
  expect_gt(importance["X.1", "importance"], 10 * abs(importance["X.2", "importance"]))
})

test_that("the rank-weighted effect compares two rules", {
  rate <- rank_average_treatment_effect(causal, list(good = X[, 1], bad = -X[, 1]), R = 20)
  expect_identical(rate$target, c("good | AUTOC", "bad | AUTOC", "good - bad | AUTOC"))
  expect_near(rate$estimate, c(0.5, -0.5, 1), 0.15)
  expect_named(rate$TOC, c("estimate", "std.err", "q", "priority"))
  expect_output(print(rate), "good - bad")
  expect_identical(tidy(rate)$estimate, rate$estimate)
  expect_gt(count_drawing_operations(plot(rate, main = "TOC")), 10)
  expect_equal(
    rank_average_treatment_effect.fit(get_scores(causal), X[, 1], "QINI", R = 20)$estimate,
    rank_average_treatment_effect(causal, X[, 1], "QINI", R = 20)$estimate
  )
})

test_that("group effects and diagnostics are labelled", {
  groups <- estimate_group_effects(causal, ifelse(X[, 1] > 0.5, "high", "low"))
  expect_near(groups$effects[c("high", "low"), "estimate"], c(1.5, 0.5), 0.15)
  expect_identical(rownames(groups$differences), c("all equal", "low - high"))
  expect_identical(compute_overlap(causal)$rows, as.double(table(W)))
  expect_near(compute_balance(causal)$raw, 0, 0.3)
})

test_that("SHAP values sum to the prediction, and partial dependence follows the effect", {
  shap <- compute_shap(causal, X[1:5, ])
  expect_identical(colnames(shap), c("X.1", "X.2", "X.3", "(Baseline)"))
  expect_equal(rowSums(shap), predict(causal, X[1:5, ])$predictions, tolerance = 1e-6)
  dependence <- compute_partial_dependence(causal, 1, c(0.25, 0.75))
  expect_near(dependence[[2]], c(0.5, 1.5), 0.25)
  expect_gt(count_drawing_operations(plot(dependence)), 5)
})

test_that("a policy treats the rows whose effect exceeds the cost", {
  policy <- learn_policy(causal, costs = 1, max_depth = 1)
  expect_equal(predict(policy$tree, rbind(c(0.1, 0.5, 0.5), c(0.9, 0.5, 0.5))), factor(0:1))
  expect_near(policy$value$estimate[[1]], 0.75, 0.1)
  rewards <- compute_rewards(causal, costs = 1)
  expect_equal(unname(rewards[, 2] - rewards[, 1]), get_scores(causal) - 1)
  colnames(rewards) <- c("wait", "treat")
  actions <- predict(fit_policy_tree(X, rewards, max_depth = 1), X)
  expect_identical(actions, factor(predict(policy$tree, X), labels = c("wait", "treat")))
  value <- estimate_policy_value(causal, X[, 1] > 0.5, costs = 1)
  expect_equal(value$estimate[[1]], mean(rewards[cbind(seq_len(n), 1 + (X[, 1] > 0.5))]))
})

test_that("a budget goes to the largest effects", {
  expect_equal(compute_allocation(c(3, 1, 2, -1), 1, 0.5)[, 2], c(1, 0, 1, 0))
  curve <- allocate_budget(causal, 2 * X[, 1], 1, c(0.5, 1), replicates = 20)
  expect_near(curve$estimate, c(0.75, 1), 0.15)
  expect_gt(count_drawing_operations(plot(curve)), 5)
})

test_that("effects carry over to a target population, and have sensitivity bounds", {
  target <- cbind(sqrt(runif(200)), runif(200), runif(200))
  result <- estimate_target_effect(causal, target)
  expect_near(result$effect$estimate, mean(2 * target[, 1]), 0.15)
  expect_equal(compute_target_overlap(causal, target), result$overlap)
  bounds <- compute_sensitivity(causal, c(0, 0.1), 0.1)
  expect_equal(bounds$lower_bound[[1]], bounds$estimate[[1]])
  expect_lt(bounds$lower_bound[[2]], bounds$estimate[[2]])
  forest <- causal_forest(X, Y, W, num.trees = 50, stages = 1)
  expect_gt(benchmark_confounding(forest, 2)$outcome_share, 0.1)
})

test_that("the dose-response curve is the mean outcome at each dose", {
  dose <- runif(n)
  forest <- causal_forest(X, 2 * dose + rnorm(n, sd = 0.1), dose, num.trees = 60, stages = 1)
  expect_near(estimate_dose_response(forest, c(0.25, 0.75))$estimate, c(0.5, 1.5), 0.1)
})

test_that("a panel forest estimates the effect on the treated", {
  unit <- rep(1:100, each = 4)
  period <- rep(1:4, 100)
  treated <- unit %% 2 == 0 & period >= 3
  outcome <- unit / 50 + period + 2 * treated + rnorm(400, sd = 0.2)
  forest <- panel_forest(X[unit, ], outcome, treated, paste("unit", unit), period)
  expect_near(average_treatment_effect(forest)[["estimate"]], 2, 0.15)
  effects <- estimate_event_study(forest)$effects
  expect_near(effects$estimate, 2 * (effects$event_time >= 0), 0.2)
  expect_near(predict(forest, X[1:3, ])$predictions, 2, 0.3)
  expect_near(tidy(forest)$conf.low, 2, 0.3)
})

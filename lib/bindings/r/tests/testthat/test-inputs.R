frame <- data.frame(
  income = replace(X[, 1], 1:20, NA), region = c("north", "south", "w\u00e9st")[as.integer(arms)],
  size = cut(X[, 2], 3, c("small", "medium", "large"), ordered_result = TRUE),
  joined = as.Date("2020-01-01") + round(365 * X[, 3]), is_member = W == 1,
  wait = as.difftime(rev(X[, 1]), units = "mins")
)
outcome <- (frame$region == "south") + 2 * (frame$joined > "2020-07-01") + 4 * is.na(frame$income)
tree <- fit_tree(frame, outcome, min_leaf = 1)

test_that("a data frame's factors, dates and missing values are split by their meaning", {
  expect_near(predict(tree, frame)$predictions[-(1:20)], outcome[-(1:20)], 1e-9)
  expect_near(predict(tree, frame)$predictions[1:20], outcome[1:20], 1.5)
  expect_match(export_tree(tree), "\"joined\" <= 2020-0[67]-")
  expect_match(export_tree(tree), "\"region\" in")
  expect_gt(count_drawing_operations(plot(tree)), 5)
  forest <- regression_forest(frame, outcome, num.trees = 8)
  dependence <- compute_partial_dependence(forest, "region")
  expect_identical(as.character(dependence$region[which.max(dependence[[2]])]), "south")
})

test_that("queries match columns and levels by name, and times in any unit", {
  query <- frame
  query$region <- factor(query$region, rev(sort(unique(query$region))))
  query$joined <- as.POSIXct(query$joined, tz = "UTC")
  units(query$wait) <- "hours"
  query$unused <- "text"
  expect_identical(predict(tree, rev(query)), predict(tree, frame))
  expect_identical(
    predict(tree, transform(frame[1, ], income = NA)), predict(tree, frame[1, ])
  )
})

test_that("a query that does not match the training data names the cause", {
  expect_error(predict(tree, frame[-1]), "has no column income")
  expect_error(predict(causal, X[, 1:2]), "has 2 columns, but the training data has 3")
  expect_error(
    predict(tree, transform(frame, joined = 1)), "joined is of kind numeric, but was date"
  )
  expect_error(predict(tree, transform(frame, income = "high")), "income is of kind factor")
  expect_error(predict(tree, transform(frame, size = "huge")), "order is unknown")
  expect_warning(predict(tree, transform(frame, region = "east")), "level \"east\"")
})

test_that("invalid training data names the cause, and counts rows from 1", {
  expect_error(fit_tree(X, replace(Y, 3, NA)), "outcome in row 3", class = "rtree_invalid_data")
  expect_error(fit_tree(replace(X, n + 2, Inf), Y), "row 2, column 2 ")
  expect_error(fit_tree(cbind("row 3" = c(Inf, Y[-1])), Y), "row 1, column \"row 3\"")
  expect_error(causal_forest(X, Y, W[-1]), "W has 399 rows, but the data has 400")
  expect_error(causal_forest(X, Y, arms), "multi_arm_causal_forest")
  expect_error(causal_forest(X, Y), "\"W\" is missing")
  expect_error(regression_forest(X, arms), "probability_forest")
  expect_error(regression_forest(as.matrix(frame), Y), "got a character matrix")
  expect_error(regression_forest(X, Y, num.trees = 2.5), class = "rtree_invalid_option")
  expect_error(average_treatment_effect(tree), "must be a forest")
})

test_that("equal values give the same model in any representation", {
  counts <- matrix(rpois(n * 3, 0.5), n)
  fit <- function(x, ...) fit_forest(x, Y, trees = 4, stages = 1, seed = 1, ...)
  expected <- fit(counts)
  sparse <- Matrix::Matrix(counts, sparse = TRUE)
  for (x in list(
    counts + 0, Matrix::Matrix(counts, sparse = FALSE), sparse,
    methods::as(sparse, "RsparseMatrix"), methods::as(sparse, "TsparseMatrix")
  )) {
    expect_same_model(fit(x), expected)
    expect_identical(predict(expected, x), predict(expected, counts))
  }
  expect_same_model(fit(sparse > 0), fit(counts > 0))
  expect_same_model(fit(counts, clusters = causal$clusters), expected)
  cluster <- rep(1:40, 10)
  expect_same_model(fit(X, clusters = sprintf("%02d", cluster)), fit(X, clusters = cluster))
  sparse@p <- sparse@p[-1]
  expect_error(fit(sparse), "inconsistent lengths|invalid class")
})

test_that("compute_loss matches test labels to the training labels", {
  forest <- probability_forest(X, arms, num.trees = 60, stages = 1)
  rows <- which(arms != "control")
  expect_identical(
    compute_loss(forest, X[rows, ], as.character(arms[rows])),
    compute_loss(forest, X[rows, ], arms[rows])
  )
  expect_error(compute_loss(forest, X, rep("fax", n)), "label \"fax\"")
})

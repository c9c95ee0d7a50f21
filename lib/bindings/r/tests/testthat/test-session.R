test_that("set.seed() determines a model, whatever the thread count", {
  set.seed(3)
  expected <- fit_small_forest()
  expect_false(identical(fit_small_forest()$model, expected$model))
  set.seed(3)
  expect_same_model(fit_small_forest(num.threads = 2), expected)
})

test_that("a model survives serialization, also in a new process", {
  for (version in 2:3) {
    restored <- unserialize(serialize(causal, NULL, version = version))
    expect_identical(predict(restored, X), predict(causal, X))
    expect_identical(average_treatment_effect(restored), average_treatment_effect(causal))
  }
  path <- tempfile()
  saveRDS(causal, path)
  code <- "f <- commandArgs(TRUE); saveRDS(predict(readRDS(f), matrix(0.5, 1, 3)), f)"
  system2(file.path(R.home("bin"), "Rscript"), shQuote(c("-e", code, path)), env = "R_TESTS=")
  expect_identical(readRDS(path), predict(causal, matrix(0.5, 1, 3)))
})

test_that("save_model() writes the model's bytes, and load_model() restores its schema", {
  path <- tempfile()
  frame <- data.frame(x = X[, 1], arm = arms)
  for (fit in list(fit_forest, fit_tree, fit_kernel)) {
    model <- save_model(fit(frame, Y), path)
    expect_true(identical(readBin(path, "raw", file.size(path)), model$model))
    expect_identical(predict(load_model(path, model$kind), rev(frame)), predict(model, frame))
  }
  expect_error(predict(load_model(path, "kernel")), "no training data")
  expect_error(load_model(path, "forest"), class = "rtree_invalid_model")
  expect_error(load_model(tempfile()), class = "rtree_io_error")
  corrupt <- causal
  corrupt$model[100] <- !corrupt$model[100]
  expect_error(predict(corrupt, X), class = "rtree_invalid_model")
  expect_length(predict(causal, X)$predictions, n)
})

test_that("forked workers use and return models", {
  results <- parallel::mclapply(1:2, function(seed) {
    list(forest = fit_small_forest(seed = seed, num.threads = 2), effects = predict(causal, X))
  }, mc.cores = 2)
  expect_identical(predict(results[[2]]$forest, X), predict(fit_small_forest(seed = 2), X))
  expect_identical(results[[1]]$effects, predict(causal, X))
})

test_that("a progress function sees each phase to its end, and may call the library", {
  fractions <- NULL
  expected <- fit_small_forest(seed = 1)
  actual <- fit_small_forest(seed = 1, progress = function(phase, done, total) {
    fractions <<- c(fractions, done / total)
    predict(expected, X[1, ])
  })
  expect_same_model(actual, expected)
  expect_identical(fractions[[length(fractions)]], 1)
})

test_that("the progress bar appears only after a delay", {
  expect_silent(fit_small_forest(progress = TRUE))
  local_mocked_bindings(PROGRESS_DELAY_SECONDS = 0)
  messages <- capture_messages(fit_small_forest(progress = TRUE))
  expect_match(messages, "\\[=* *\\] [0-9]+/[0-9]+", all = FALSE)
})

test_that("an interrupt, an error or a jump in a callback cancels the call and then resumes", {
  fit_large_forest <- function(progress) {
    fit_forest(X, Y, trees = 1e5, stages = 1, threads = 2, progress = progress)
  }
  send_interrupt <- function(...) tools::pskill(Sys.getpid(), tools::SIGINT)
  expect_identical(
    tryCatch(fit_large_forest(send_interrupt), interrupt = \(i) "stopped"), "stopped"
  )
  failure <- errorCondition("failure", class = "callback_failure")
  expect_error(fit_large_forest(\(...) stop(failure)), class = "callback_failure")
  expect_identical(callCC(\(exit) fit_large_forest(\(...) exit(7))), 7)
  expect_error(compute_cell_moments(\(x) stop(failure), 0, 1), class = "callback_failure")
  expect_error(compute_cell_moments(\(x) 1, 0, 1), "must return 3 numbers")
  expect_length(predict(causal, X)$predictions, n)
})

test_that("failed calls and collected models free their memory", {
  skip_if_not(file.exists("/proc/self/status"))
  get_resident_megabytes <- function() {
    gc()
    line <- grep("^VmRSS", readLines("/proc/self/status"), value = TRUE)
    as.double(gsub("[^0-9]", "", line)) / 1024
  }
  # Each data handle and each kernel holds at least 1.6 MB.
  x <- runif(2e5)
  run_calls <- function(count) {
    for (i in seq_len(count)) {
      try(fit_tree(x, x, unknown_key = 1), silent = TRUE)
      try(fit_tree(x, x, clusters = rep(NA_real_, 2e5)), silent = TRUE)
      try(fit_forest(x, x, stages = 1, progress = \(...) stop("failure")), silent = TRUE)
      fit_kernel(x, x, bandwidth = 1)
      gc(full = FALSE)
    }
  }
  run_calls(3)
  baseline <- get_resident_megabytes()
  run_calls(12)
  expect_lt(get_resident_megabytes() - baseline, 12)
})

test_that("summary, tidy, confint and plot describe a forest", {
  expect_output(print(summary(causal)), "Average effect:.*Calibration:.*Variable importance:")
  table <- tidy(causal, conf.level = 0.9)
  expect_equal(table$estimate, average_treatment_effect(causal)[["estimate"]])
  expect_near((table$conf.high - table$estimate) / table$std.error, qnorm(0.95), 0.01)
  expect_named(tidy(fit_small_forest()), c("term", "importance"))
  bounds <- confint(causal, level = 0.9)
  expect_identical(colnames(bounds), c("5 %", "95 %"))
  expect_equal(rowMeans(bounds), predict(causal)$predictions)
  expect_equal(rowMeans(confint(causal, newdata = X)), predict(causal, X)$predictions)
  expect_gt(count_drawing_operations(plot(causal)), 5)
  expect_gt(count_drawing_operations(plot(test_calibration(causal))), 5)
  expect_contains(list_options()$name, c("stages", "trees"))
})

# The R half of the accuracy study. Usage: Rscript peers.R JOBS
# Each line of JOBS is "task suite design rows cols seed directory". The task "data" writes the
# directory's train.csv and test.csv; any other names a grf method, and writes TASK.csv.
suppressPackageStartupMessages(library(grf))

TEST_ROWS <- 1000
MAX_REAL_TRAIN_ROWS <- 2000

shipped <- function(name, package) {
  place <- new.env()
  data(list = name, package = package, envir = place)
  as.data.frame(place[[name]])
}

# The outcome comes first; factors become their codes, for every method alike.
real_data <- function(name) {
  pick <- function(formula, set, package) model.frame(formula, shipped(set, package))
  data.matrix(switch(name,
    boston = pick(medv ~ ., "Boston", "MASS"),
    diamonds = pick(log(price) ~ ., "diamonds", "ggplot2"),
    cars = pick(Price ~ ., "cars", "caret"),
    quakes = pick(mag ~ ., "quakes", "datasets"),
    solder = pick(sqrt(skips) ~ ., "solder", "rpart"),
    nlschools = pick(lang ~ IQ + GS + SES + COMB, "nlschools", "MASS"),
    wage1 = pick(lwage ~ ., "wage1", "np")[-2],
    sacramento = pick(log(price) ~ ., "Sacramento", "caret"),
    storms = pick(wind ~ year + month + day + hour + lat + long + pressure, "storms", "dplyr"),
    pima = pick(glu ~ ., "Pima.te", "MASS"),
    remifentanil = pick(conc ~ Time + Rate + Amt + Age + Sex + Ht + Wt + BSA + LBM,
                        "Remifentanil", "nlme"),
    oecd = pick(growth ~ ., "oecdpanel", "np")
  ))
}

write_data <- function(job) {
  if (job$suite == "real") {
    table <- real_data(job$design)
    table <- table[sample(nrow(table)), ]
    rows <- min(MAX_REAL_TRAIN_ROWS, floor(0.75 * nrow(table)))
    table <- cbind(truth = table[, 1], y = table[, 1], w = 0, table[, -1])
  } else {
    # One draw for both parts, because the generator rescales by the sample's own spread.
    rows <- job$rows
    drawn <- generate_causal_data(rows + TEST_ROWS, job$cols, dgp = job$design,
                                  sigma.tau = if (job$suite == "effects") 1 else 0.1)
    table <- cbind(truth = drawn$tau, y = drawn$Y, w = drawn$W, drawn$X)
  }
  save <- function(part, name) {
    write.table(part, file.path(job$directory, name), sep = ",", row.names = FALSE, col.names = FALSE)
  }
  save(head(table[-seq_len(rows), ], TEST_ROWS), "test.csv")
  save(table[seq_len(rows), ], "train.csv")
}

fit_grf <- function(job, x, y, w) {
  tune <- if (job$task == "grf-tuned") "all" else "none"
  if (endsWith(job$suite, "effects")) {
    return(causal_forest(x, y, w, tune.parameters = tune, num.threads = 1))
  }
  switch(job$task,
    "grf-boosted" = boosted_regression_forest(x, y, num.threads = 1),
    "grf-linear" = ll_regression_forest(x, y, num.threads = 1),
    regression_forest(x, y, tune.parameters = tune, num.threads = 1)
  )
}

run_grf <- function(job) {
  load <- function(name) unname(as.matrix(read.csv(file.path(job$directory, name), header = FALSE)))
  train <- load("train.csv")
  test <- load("test.csv")[, -(1:3)]
  time <- system.time(forest <- fit_grf(job, train[, -(1:3)], train[, 2], train[, 3]))
  result <- if (job$task == "grf-boosted") {
    cbind(predict(forest, test, num.threads = 1), variance.estimates = NaN)
  } else {
    predict(forest, test, estimate.variance = TRUE, num.threads = 1)
  }
  table <- cbind(result$predictions, sqrt(result$variance.estimates), time[[1]] + time[[2]])
  write.table(table, file.path(job$directory, paste0(job$task, ".csv")), sep = ",", na = "nan",
              row.names = FALSE, col.names = FALSE)
}

jobs <- read.delim(commandArgs(TRUE)[1], header = FALSE,
                   col.names = c("task", "suite", "design", "rows", "cols", "seed", "directory"))
for (i in seq_len(nrow(jobs))) {
  job <- jobs[i, ]
  set.seed(job$seed)
  if (job$task == "data") write_data(job) else run_grf(job)
}

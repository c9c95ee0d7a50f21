# Predicts survival curves with grf and a Cox model, for distributions.py.
# Each argument is a directory with train.csv (time, event, features), test.csv and times.csv.
suppressMessages({
  library(grf)
  library(survival)
})
for (directory in commandArgs(trailingOnly = TRUE)) {
  train <- read.csv(file.path(directory, "train.csv"))
  test <- read.csv(file.path(directory, "test.csv"))
  times <- read.csv(file.path(directory, "times.csv"))$time
  grid <- unique(quantile(train$time[train$event == 1], 0:200 / 200, type = 1, names = FALSE))
  forest <- survival_forest(train[-(1:2)], train$time, train$event, failure.times = grid,
                            num.threads = 1, seed = 1, compute.oob.predictions = FALSE)
  curves <- predict(forest, test, failure.times = times, num.threads = 1)$predictions
  write.csv(curves, file.path(directory, "grf.csv"), row.names = FALSE)
  cox <- suppressWarnings(coxph(Surv(time, event) ~ ., train))
  curves <- summary(survfit(cox, test, se.fit = FALSE), times = times, extend = TRUE)$surv
  write.csv(t(curves), file.path(directory, "cox.csv"), row.names = FALSE)
}

# Records small inputs and grf's summaries of them, for test_grf_agreement.c. Each forest is given
# fixed nuisance and effect estimates, so that only the summaries are compared.
#
#   Rscript tests/unit/effects/record.R > tests/unit/effects/recorded.inc
library(grf)

record <- function(name, values) {
  text <- paste0("RECORD(", name, ", ", paste(sprintf("%.13g", values), collapse = ", "), ")")
  cat(strwrap(text, 100, exdent = 7), sep = "\n")
}
record_input <- function(name, values) {
  values <- round(values, 3)
  record(name, t(values))
  assign(name, values, envir = globalenv())
}
transpose_table <- function(table) t(unclass(table))

cat("/* Written by record.R from grf ", as.character(packageVersion("grf")), ". */\n/* clang-format off */\n", sep = "")
set.seed(6)
n <- 60
record_input("x", matrix(runif(2 * n), n))
record_input("weight", runif(n, 0.5, 2))
record_input("cluster", sample(14, n, replace = TRUE))
record_input("subset", as.numeric(x[, 2] > 0.3))
record_input("priorities", cbind(round(8 * x[, 1]), runif(n)))
record_input("propensity", 0.3 + 0.4 * x[, 1])
record_input("binary", rbinom(n, 1, propensity))
record_input("dose", propensity + rnorm(n))
record_input("dose_weight", (dose - propensity) / (0.8 + 0.4 * x[, 2]))
record_input("uptake", rbinom(n, 1, 0.1 + 0.8 * binary))
record_input("uptake_fit", 0.1 + 0.8 * propensity)
record_input("compliance", runif(n, 0.7, 0.9))
record_input("arm", sample(0:2, n, replace = TRUE))
record_input("arm_fit", matrix(runif(2 * n, 0.25, 0.4), n))
record_input("outcome", 3 * x[, 1] * binary + rnorm(n))
record_input("outcome_fit", 3 * x[, 1] * propensity)
record_input("effect", 2 * x[, 1] + runif(n))
record_input("arm_effect", matrix(rnorm(2 * n), n))
record_input("event", rbinom(n, 1, 0.7))

set_effects <- function(forest, estimates = effect) {
  forest$predictions[] <- estimates
  forest
}

record_summaries <- function(design, ...) {
  record_result <- function(name, values) record(paste0(design, "_", name), values)
  causal <- set_effects(causal_forest(x, outcome, binary, outcome_fit, propensity, ...))
  for (population in c("all", "treated", "control", "overlap")) {
    record_result(population, average_treatment_effect(causal, population))
  }
  record_result("subset", average_treatment_effect(causal, subset = subset == 1))
  for (type in 0:3) {
    record_result(paste0("hc", type), transpose_table(best_linear_projection(causal, x, vcov.type = paste0("HC", type))))
  }
  record_result("overlap_projection", transpose_table(best_linear_projection(causal, x, target.sample = "overlap")))
  record_result("calibration", transpose_table(test_calibration(causal)))
  ranks <- lapply(c("AUTOC", "QINI"), function(target) {
    rank_average_treatment_effect(causal, priorities, target, q = c(0.01, 0.25, 0.6, 1), R = 4000)
  })
  record_result("rank", rbind(ranks[[1]]$estimate, ranks[[1]]$std.err, ranks[[2]]$estimate, ranks[[2]]$std.err))
  record_result("curve", rbind(ranks[[1]]$TOC$estimate, ranks[[1]]$TOC$std.err))

  continuous <- set_effects(causal_forest(x, outcome, dose, outcome_fit, propensity, ...))
  record_result("partial", average_treatment_effect(continuous, debiasing.weights = dose_weight))
  record_result("partial_overlap", average_treatment_effect(continuous, "overlap"))
  instrumental <- set_effects(
    instrumental_forest(x, outcome, uptake, binary, outcome_fit, uptake_fit, propensity, ...)
  )
  record_result("instrumental", average_treatment_effect(instrumental, compliance.score = compliance))
  arms <- set_effects(multi_arm_causal_forest(
    x, outcome, factor(arm), outcome_fit, cbind(1 - rowSums(arm_fit), arm_fit), ...
  ), arm_effect)
  record_result("arms", t(average_treatment_effect(arms)[, c("estimate", "std.err")]))
  mean <- set_effects(regression_forest(x, outcome, ...), outcome_fit)
  record_result("mean_calibration", transpose_table(test_calibration(mean)))
  if (design == "plain") {
    record_result("scores", get_scores(causal))
    record_result("instrumental_scores", get_scores(instrumental, compliance.score = compliance))
    record_result("arm_scores", t(get_scores(arms, drop = TRUE)))
  }
}

record_summaries("plain")
record_summaries("weighted", sample.weights = weight)
record_summaries("clustered", clusters = cluster)
record_summaries("both", sample.weights = weight, clusters = cluster)
record_summaries("equalized", clusters = cluster, equalize.cluster.weights = TRUE)

# grf keeps the product of the treatment's residual and that of the corrected outcome.
survival <- set_effects(causal_survival_forest(x, abs(outcome), binary, event, propensity, horizon = 1))
record("pseudo_residual", survival[["_psi"]]$numerator / (binary - propensity))
record("survival_all", average_treatment_effect(survival))
record("survival_projection", transpose_table(best_linear_projection(survival, x)))

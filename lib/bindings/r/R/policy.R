# Treatment policies and budgets.

count_arms <- function(forest) {
  count_outputs(check_kind(forest, "forest")) / NCOL(get_training_data(forest)$roles$outcome) + 1
}

# A vector with a cost for each arm besides the control is one row.
read_costs <- function(costs, arm_count) {
  costs <- read_numbers(costs)
  if (is.vector(costs) && length(costs) == arm_count - 1) t(costs) else costs
}

compute_rewards <- function(forest, costs = NULL, ...) {
  costs <- read_costs(costs, count_arms(forest))
  as.matrix(call_summary("forest_compute_rewards", forest, list(...), costs, out = TRUE)$out)
}

fit_policy_tree <- function(X, rewards, ...) {
  fit_model("tree", prepare_fit(X, list(Y = rewards, ...)), "tree_fit_policy")
}

learn_policy <- function(forest, costs = NULL, ...) {
  costs <- read_costs(costs, count_arms(forest))
  result <- call_summary("forest_learn_policy", forest, list(...), costs, value = TRUE, tree = TRUE)
  result$tree <- create_model_object(
    result$tree, "tree", forest$schema, forest$data, forest$num.threads
  )
  result
}

# Labels are matched to those of the treatment. Numbers are labels if the arms' labels are numbers,
# and otherwise codes from 0.
read_actions <- function(actions, forest) {
  labels <- attr(forest$data$roles$treatment, "labels")
  if (is.matrix(actions)) {
    actions <- as.data.frame(actions)
  }
  read_policy <- function(arms) {
    are_codes <- (is.numeric(arms) || is.logical(arms)) && !any(grepl("^[-+.0-9e]+$", labels))
    if (are_codes) as.double(arms) else encode_known_labels(arms, labels, "actions")
  }
  read_numbers(lapply(if (is.list(actions)) actions else list(actions), read_policy), "actions")
}

estimate_policy_value <- function(forest, actions, costs = NULL, ...) {
  costs <- read_costs(costs, count_arms(forest))
  actions <- read_actions(actions, forest)
  call_summary("forest_estimate_policy_value", forest, list(...), actions, costs, out = TRUE)$out
}

allocate_budget <- function(forest, effects, costs, budgets = NULL, ...) {
  call_summary(
    "forest_allocate_budget", forest, list(...), read_numbers(effects),
    read_costs(costs, count_arms(forest)), read_numbers(budgets),
    out = TRUE
  )$out
}

compute_allocation <- function(effects, costs, budget, ...) {
  effects <- read_numbers(effects)
  arm_count <- NCOL(effects) + 1
  probabilities <- compute_native(
    "forest_compute_allocation", NULL, make_featureless_data(NROW(effects), list(...)),
    make_options(drop_roles(list(...))), effects, read_costs(costs, arm_count),
    check_number(budget),
    out = NROW(effects) * arm_count
  )
  as_row_matrix(probabilities, arm_count)
}

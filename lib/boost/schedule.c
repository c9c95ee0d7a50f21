/* The default schedule of the boosting rounds, and the default size of a forest. */
#include "base/memory_meter.h"
#include "boost/booster.h"

static constexpr int32_t MAX_DEFAULT_LEAVES = 64;
static constexpr int32_t MAX_DEFAULT_DEPTH = 10;
static constexpr int64_t MAX_DEFAULT_BOOSTER_COUNT = 128;
/* More rows than this hardly improve the choice of the splits. All rows estimate the values. */
static constexpr double MAX_SPLITTING_ROWS = 100000;
/* An initial model costs about as much time as this many trees. */
static constexpr double INIT_MODEL_COST = 6;
/* The schedule of few class labels holds up to this many rows, and ends at twice as many. */
static constexpr double MAX_FEW_LABELS = 500;
/* The round limit of a memory trial that measures only its linear bytes. */
static constexpr int32_t LINEAR_TRIAL_ROUND_COUNT = 8;

/* Returns the default number of trees in all the boosters. */
static double get_tree_budget(const rt_boost_problem *problem)
{
    return fmin(fmax(0.2 * (double)rt_count_problem_rows(problem), 2000), 3200);
}

int64_t rt_choose_booster_count(const rt_boost_problem *problem, double round_count)
{
    int64_t count = (int64_t)(get_tree_budget(problem) / (round_count + INIT_MODEL_COST));
    /* The more rows there are, the less further boosters add to the accuracy for their time. */
    double share = fmin(sqrt(5000 / (double)rt_count_problem_rows(problem)), 1);
    count = rt_min(count, (int64_t)(share * MAX_DEFAULT_BOOSTER_COUNT));
    return rt_max(count / 8 * 8, RT_MIN_BOOSTER_COUNT);
}

int32_t rt_get_max_round_count(const rt_boost_problem *problem)
{
    const rt_memory_meter *meter = rt_get_memory_meter();
    if (meter && meter->is_linear_only)
        return LINEAR_TRIAL_ROUND_COUNT;
    return (int32_t)(get_tree_budget(problem) / RT_MIN_BOOSTER_COUNT);
}

int32_t rt_get_max_leaf_count(const rt_boost_problem *problem)
{
    if (problem->params.max_leaves > 0)
        return (int32_t)rt_min(problem->params.max_leaves, RT_MAX_BIN_TREE_LEAVES);
    /* A trial fit measures trees and workspaces of the full fit's size. */
    double row_count = (double)rt_count_problem_rows(problem) * rt_get_trial_row_ratio();
    return (int32_t)fmin(fmax(0.7 * sqrt(row_count), 8), MAX_DEFAULT_LEAVES);
}

/* Returns a weight from 0 to 1 for the schedule of few class labels, which tell too little about
 * each feature to select on. */
static double get_few_labels_weight(const rt_boost_problem *problem)
{
    double weight = 2 - (double)rt_count_problem_rows(problem) / MAX_FEW_LABELS;
    return problem->objective->is_classification ? fmin(fmax(weight, 0), 1) : 0;
}

static rt_histogram_tree_params get_tree_params(const rt_boost_problem *problem, double time)
{
    const rt_boost_params *params = &problem->params;
    double leaf_share = params->max_leaves > 0 ? 1 : fmin(0.4 + time / 12, 1);
    return (rt_histogram_tree_params){
        .max_leaves = (int32_t)(rt_get_max_leaf_count(problem) * leaf_share),
        .max_depth = params->max_depth > 0 ? (int32_t)params->max_depth : MAX_DEFAULT_DEPTH,
        .min_leaf = params->min_leaf,
        .min_split = params->min_split,
        .min_child_fraction = params->min_child_fraction,
        .l2_penalty = 1,
        .random_strength = 3 + 7 * get_few_labels_weight(problem),
        .row_arms = problem->row_arms,
    };
}

/* Early rounds are small, honest and heavily shrunk, because a weak signal stops there. Only a
 * strong signal reaches the late rounds, which can afford finer leaves and the reuse of the
 * splitting rows. */
rt_round_params rt_get_round_params(const rt_boost_problem *problem, int64_t round, double pace,
                                    rt_feature_evidence evidence)
{
    double time = fmax(((double)round + 1) * pace - 1, 0), lateness = fmin(time / 20, 1);
    double feature_count = (double)problem->bins.feature_count;
    /* While no feature stands out, the trees search as widely as those of a random forest. */
    double search_probability =
        evidence.no_signal_probability * fmin((sqrt(feature_count) + 20) / feature_count, 1);
    double few_labels = get_few_labels_weight(problem);
    double min_probability =
        fmin((3 + 27 * few_labels) * (1 + time / 12) / feature_count, 0.5 + 0.1 * few_labels);
    rt_round_params params = {
        .learning_rate = fmin(pace * fmin(0.15 + time / 12, 0.1 + 0.9 / (1 + time / 12)), 1),
        .l2_penalty = 1500 / ((time + 3) * sqrt(time + 3) * fmax(pace, 1)),
        .split_fraction = fmin(0.5 + lateness / 4,
                               2 * MAX_SPLITTING_ROWS / (double)rt_count_problem_rows(problem)),
        .split_weight = lateness,
        .tree = get_tree_params(problem, time),
        .feature_penalty =
            problem->params.feature_probabilities ? 0 : (1 - few_labels) * (3 - 1.5 * lateness),
        .relevances = evidence.relevances,
        .min_feature_probability = fmax(min_probability, search_probability),
        .max_feature_probability = 1 - 0.2 * (1 + few_labels) * lateness,
    };
    if (!problem->params.is_honest) {
        params.split_fraction = params.split_weight = 1;
        params.learning_rate /= 2;
    } else if (problem->params.honesty_fraction > 0) {
        params.split_fraction = problem->params.honesty_fraction;
        params.split_weight = 0;
    }
    return params;
}

double rt_get_feature_probability(const rt_boost_problem *problem, const rt_round_params *params,
                                  int64_t feature)
{
    if (problem->bins.features[feature].is_constant)
        return 0;
    if (problem->params.feature_probabilities)
        return problem->params.feature_probabilities[feature];
    double probability = params->relevances[feature] * params->max_feature_probability;
    return probability > params->min_feature_probability ? probability
                                                         : params->min_feature_probability;
}

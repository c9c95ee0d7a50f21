#include "boost/plan.h"

#include "base/memory_meter.h"
#include "boost/projection.h"
#include "boost/sparse_effects.h"
#include "math/elementary.h"

/* With more rows, refinement rounds cost more time than their accuracy is worth. */
static constexpr int64_t MAX_ROWS_FOR_REFINEMENT = 20000;
/* A booster of up to this many rounds has fitted too little to need refinement. */
static constexpr int32_t MAX_UNREFINED_ROUNDS = 6;
/* The share of the boosters with the initial model is selected from this many steps. */
static constexpr int MIXTURE_STEP_COUNT = 8;

static const rt_boost_path *get_best_path(const rt_boost_plan *plan)
{
    const rt_boost_path *without = plan->paths[0], *with = plan->paths[1];
    return !with || (without && without->best_loss.loss < with->best_loss.loss) ? without : with;
}

/* The posteriors have the likelihood exp(-loss / temperature). Where an effect does not vary, each
 * pair of rows enters the out-of-bag loss twice, which doubles its variance, and a lucky dip would
 * select long boosters that fit the noise. */
static double get_temperature(const rt_boost_plan *plan)
{
    const rt_boost_path *path = get_best_path(plan);
    double no_signal_probability = path->evidence[RT_MAX_ROUNDS - 1].no_signal_probability;
    return path->best_loss.dispersion *
           (1 + (plan->problem->objective->is_effect ? no_signal_probability : 0));
}

/* Returns the number of whole-sample rounds for each subsample round. Half of the data is a real
 * handicap only where the boosters disagree by a large share of the noise. */
static double get_refinement_share(const rt_boost_plan *plan, const rt_boost_path *path)
{
    const rt_boost_problem *problem = plan->problem;
    double cell_count = (double)(rt_count_problem_rows(problem) * problem->objective->output_count);
    double relative_variance = 2 * path->best_loss.spread / cell_count / path->best_loss.dispersion;
    double budget_share =
        2 * rt_get_max_round_count(problem) / (double)rt_max(path->best_round_count, 1) - 1;
    double share = fmin(6 * (relative_variance - 0.1), fmin(0.5, budget_share));
    return share > 0 && plan->refines && rt_count_problem_rows(problem) <= MAX_ROWS_FOR_REFINEMENT
               ? share
               : 0;
}

/* Where half of the data is a handicap, trees alone gain more from the refinement rounds than the
 * initial model does, and the out-of-bag loss does not see that. Returns what is therefore deducted
 * from their loss: at most 8% of it. */
static double get_refinement_credit(const rt_boost_plan *plan)
{
    double share = fmin(get_refinement_share(plan, plan->paths[0]),
                        get_refinement_share(plan, plan->paths[1]));
    double cell_count =
        (double)(rt_count_problem_rows(plan->problem) * plan->problem->objective->output_count);
    return 0.08 * share * cell_count * plan->paths[0]->best_loss.dispersion;
}

static void mix_paths(const rt_boost_plan *plan, double init_share, float *raw)
{
    int64_t cell_count = plan->problem->sample->row_count * plan->problem->objective->output_count;
    const float *without = plan->paths[0]->oob_raw, *with = plan->paths[1]->oob_raw;
    for (int64_t i = 0; i < cell_count; i++)
        raw[i] = without[i] + (float)init_share * (with[i] - without[i]);
}

/* Sets init_share to the posterior mean of the share of boosters with the initial model, and
 * plan->oob_raw to that mixture. */
static rtree_status select_init_share(rt_boost_plan *plan, rt_oob_evaluator *evaluator,
                                      rt_arena *arena, double *init_share, rtree_error *err)
{
    *init_share = plan->paths[1] != nullptr;
    plan->oob_raw = get_best_path(plan)->oob_raw;
    if (!plan->paths[0] || !plan->paths[1])
        return RTREE_OK;
    int64_t cell_count = plan->problem->sample->row_count * plan->problem->objective->output_count;
    float *raw = RT_NEW(arena, float, cell_count);
    if (!raw)
        return rt_set_out_of_memory(err);
    double losses[MIXTURE_STEP_COUNT + 1], min_loss = INFINITY, total = 0, weighted_total = 0;
    for (int step = 0; step <= MIXTURE_STEP_COUNT; step++) {
        double share = (double)step / MIXTURE_STEP_COUNT;
        rt_oob_loss loss;
        mix_paths(plan, share, raw);
        RT_TRY(rt_evaluate_out_of_bag(evaluator, nullptr, 0, raw, &loss, err));
        /* Without this, a mixture would gain merely by averaging more boosters. */
        losses[step] = loss.loss - share * share * plan->paths[1]->best_loss.mean_spread / 2 -
                       (1 - share) * (1 - share) * plan->paths[0]->best_loss.mean_spread / 2;
        losses[step] -= step == 0 ? get_refinement_credit(plan) : 0;
        min_loss = fmin(min_loss, losses[step]);
    }
    for (int step = 0; step <= MIXTURE_STEP_COUNT; step++) {
        /* The prior favors the two pure paths. */
        double prior = step % MIXTURE_STEP_COUNT == 0 ? MIXTURE_STEP_COUNT : 1;
        double weight = prior * rt_exp((min_loss - losses[step]) / get_temperature(plan));
        total += weight;
        weighted_total += weight * step / MIXTURE_STEP_COUNT;
    }
    *init_share = total > 0 ? weighted_total / total : 1;
    mix_paths(plan, *init_share, raw);
    plan->oob_raw = raw;
    return RTREE_OK;
}

/* Takes evenly spaced quantiles of the posterior of the round count R, with the prior 1 / (R +
 * 1)^2. */
static void select_round_counts(const rt_boost_path *path, double temperature, int config_count,
                                rt_booster_config *configs)
{
    const rt_loss_point *curve = path->curve;
    double cumulative[RT_MAX_ROUNDS + 1], total = 0, min_loss = INFINITY;
    for (int32_t i = RT_MIN_ROUND_COUNT; i < path->point_count; i++)
        min_loss = fmin(min_loss, curve[i].loss);
    for (int32_t i = RT_MIN_ROUND_COUNT; i < path->point_count; i++) {
        double prior = 1 / (curve[i - 1].round_count + 1.5) - 1 / (curve[i].round_count + 1.5);
        cumulative[i] = total += prior * rt_exp((min_loss - curve[i].loss) / temperature);
    }
    for (int32_t index = 0, i = RT_MIN_ROUND_COUNT; index < config_count; index++) {
        while (i + 1 < path->point_count && cumulative[i] < (index + 0.5) / config_count * total)
            i++;
        configs[index] =
            (rt_booster_config){path->has_init_model, curve[i].round_count, curve[i].round_count};
    }
}

static void select_configs(rt_boost_plan *plan, double init_share)
{
    int init_count = (int)round(init_share * RT_BOOSTER_CONFIG_COUNT);
    int first_init = RT_BOOSTER_CONFIG_COUNT - init_count;
    rt_booster_config configs[2][RT_BOOSTER_CONFIG_COUNT] = {};
    double shares[2] = {};
    for (int i = 0; i < 2; i++) {
        if (!plan->paths[i])
            continue;
        select_round_counts(plan->paths[i], get_temperature(plan), i ? init_count : first_init,
                            configs[i]);
        shares[i] = get_refinement_share(plan, plan->paths[i]);
    }
    for (int index = 0, next[2] = {}; index < RT_BOOSTER_CONFIG_COUNT; index++) {
        int i = index >= first_init;
        rt_booster_config config = configs[i][next[i]++];
        config.round_count +=
            (int32_t)fmax(shares[i] * (config.round_count - MAX_UNREFINED_ROUNDS), 0);
        plan->selected_configs[index] = config;
    }
    plan->init_tree_count = init_count > 0 ? rt_count_init_trees(plan->problem) : 0;
}

/* An effect whose variance is below about 2 log(feature_count) times that of a mean cannot be told
 * from noise, and is shrunk away in every booster alike, so their spread does not show that error.
 * Such effects are less likely where nothing else shows, and more likely in a small or wide sample.
 * Returns the least sampling variance of an estimate, as a multiple of that of a mean. */
static double count_hidden_parameters(const rt_boost_plan *plan)
{
    const rt_boost_problem *problem = plan->problem;
    double no_signal_probability =
        get_best_path(plan)->evidence[RT_MAX_ROUNDS - 1].no_signal_probability;
    double row_count = (double)rt_count_problem_rows(problem),
           feature_count = (double)problem->bins.feature_count;
    double factor =
        (2 - 0.9 * no_signal_probability) * (1 + feature_count / (feature_count + row_count));
    /* The shrinkage of the sparse effects is common to the boosters too. */
    double sparse_count =
        problem->sparse_prior ? problem->sparse_prior->uncertain_parameter_count : 0;
    return factor * rt_log(feature_count + 1) + 160 / row_count + sparse_count;
}

/* Summarizes, for the report and for surrogate forests, how much the model uses each feature. */
static void compute_feature_probabilities(const rt_boost_plan *plan, double *probabilities)
{
    const rt_boost_problem *problem = plan->problem;
    rt_feature_evidence evidence = get_best_path(plan)->evidence[RT_MAX_ROUNDS - 1];
    double min_probability = rt_get_round_params(problem, 0, 1, evidence).min_feature_probability *
                             fmax(evidence.no_signal_probability, 0.1);
    for (int64_t j = 0; j < problem->bins.feature_count; j++) {
        double relevance =
            fmax(evidence.relevances[j], round(16 * problem->additive_probabilities[j]) / 16);
        probabilities[j] = problem->params.feature_probabilities
                               ? problem->params.feature_probabilities[j]
                               : fmax(relevance, min_probability);
    }
}

/* Fills plan->metadata and plan->default_booster_count. */
static rtree_status describe_plan(rt_boost_plan *plan, const rt_lockstep *lockstep,
                                  int64_t round_count, rt_arena *arena, rtree_error *err)
{
    const rt_boost_problem *problem = plan->problem;
    rt_boosting_metadata *metadata = &plan->metadata;
    int64_t output_count = problem->objective->output_count;
    double *floors = RT_NEW(arena, double, 3 * output_count);
    double *probabilities = RT_NEW(arena, double, problem->bins.feature_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    double mean_round_count = 0;
    for (int index = 0; index < RT_BOOSTER_CONFIG_COUNT; index++) {
        rt_booster_config config = plan->selected_configs[index];
        if (round_count > 0)
            config.round_count = config.subsample_round_count = (int32_t)round_count;
        metadata->configs[index] = config;
        metadata->round_count = rt_max(metadata->round_count, config.round_count);
        mean_round_count += (double)config.round_count / RT_BOOSTER_CONFIG_COUNT;
    }
    plan->default_booster_count = rt_choose_booster_count(problem, mean_round_count);

    rt_estimate_parameter_variances(lockstep->evaluator, plan->oob_raw,
                                    count_hidden_parameters(plan), floors, floors + output_count);
    /* An estimate from all the blocks has 1 / block_count times the variance of one block's. */
    for (int64_t k = 0; problem->collective && k < output_count; k++)
        floors[k] /= (double)problem->collective->block_count;
    RT_TRY(rt_collective_average(problem->collective, floors, output_count, err));
    for (int64_t k = 0; k < output_count; k++)
        floors[k] = fabs(problem->objective->scales[k]) * sqrt(floors[k]);
    metadata->min_std_errors = floors;

    compute_feature_probabilities(plan, probabilities);
    metadata->feature_probabilities = probabilities;
    return RTREE_OK;
}

static rtree_status run_paths(rt_boost_plan *plan, const rt_lockstep *lockstep, rt_arena *arena,
                              rtree_error *err)
{
    const rt_boost_problem *problem = plan->problem;
    bool has_features = rt_count_init_trees(problem) > 0;

    if (has_features)
        RT_TRY(rt_run_early_stopping(lockstep, true, nullptr, arena, &plan->paths[1], err));
    if (!has_features || (problem->params.init_model == RT_INIT_MODEL_AUTO &&
                          rt_count_problem_rows(problem) <= RT_MAX_ROWS_FOR_TWO_PATHS))
        RT_TRY(rt_run_early_stopping(lockstep, false, plan->paths[1], arena, &plan->paths[0], err));
    return RTREE_OK;
}

rtree_status rt_boost_plan_create(const rt_boost_problem *problem, const rt_sampling *sampling,
                                  int64_t round_count, rt_execution execution, rt_arena *arena,
                                  rt_boost_plan *plan, rtree_error *err)
{
    int64_t half_size = sampling->unit_count / 2;
    *plan = (rt_boost_plan){.problem = problem,
                            .keeps_runs = round_count == 0 && sampling->group_size <= 2 &&
                                          sampling->subsample_size <= half_size};
    /* A forest without standard errors mostly serves for its out-of-bag estimates. */
    plan->refines = round_count == 0 && sampling->group_size > 1 &&
                    sampling->subsample_size == half_size && problem->params.honesty_fraction == 0;
    int64_t previous_peak = rt_begin_projection();
    rt_arena scratch = {};
    rt_lockstep lockstep;
    double init_share = 0;
    rtree_status status = rt_lockstep_init(&lockstep, problem, sampling, execution, &scratch, err);
    if (rt_get_memory_meter())
        lockstep.booster_count = RT_TRIAL_BOOSTER_COUNT;
    if (status == RTREE_OK)
        status = run_paths(plan, &lockstep, arena, err);
    if (status == RTREE_OK)
        status = select_init_share(plan, lockstep.evaluator, arena, &init_share, err);
    if (status == RTREE_OK) {
        select_configs(plan, init_share);
        status = describe_plan(plan, &lockstep, round_count, arena, err);
    }
    if (status == RTREE_OK)
        rt_project_early_stopping(plan, previous_peak, arena);
    if (sampling->group_size == 1)
        plan->default_booster_count = rt_min(plan->default_booster_count, lockstep.booster_count);
    rt_arena_free(&scratch);
    return status;
}

#include "boost/screening.h"

#include <string.h>

#include "base/sort.h"
#include "boost/block_init_model.h"
#include "boost/interactions.h"
#include "boost/smoother.h"
#include "boost/sparse_effects.h"
#include "math/elementary.h"

/* Each booster's initial model may use this many dense features, and this many sparse ones. */
static constexpr int32_t MAX_INIT_FEATURES = 48;
static constexpr int32_t MAX_SPARSE_INIT_FEATURES = 8192;
/* Inverse-variance weights are used only if they cut the variance of a mean by this factor. */
static constexpr double MIN_WEIGHTING_GAIN = 1.1;
/* A feature with a lower posterior probability on the whole sample is left out of the initial
 * model. */
static constexpr double MIN_INIT_PROBABILITY = 0.01;

/* The share by which positive residuals may outnumber negative ones, or the reverse. */
static constexpr double MAX_SIGN_IMBALANCE = 0.1;
/* See count_effective_rows. */
static constexpr double MIN_EFFECTIVE_ROW_COUNT = 40;

/* The buffers of the additive fits to the whole sample. */
typedef struct screening_state {
    rt_boost_problem problem; /* with every usable feature in its initial model */
    rt_init_model model;
    rt_sparse_prior sparse_prior;
    float *raw, *gradients, *hessians;
    rt_arena arena;
} screening_state;

static void compute_sample_gradients(const screening_state *state)
{
    const rt_objective *objective = state->problem.objective;
    const rt_sample *sample = state->problem.sample;
    objective->type->compute_gradients(
        objective, (rt_objective_batch){sample->unit_rows, sample->active_row_count, state->raw},
        state->gradients, state->hessians);
}

/* The response that places the jump edges is the gradient of the constant model. */
static rtree_status bin_features(screening_state *state, const rtree_data *data,
                                 rt_execution execution, rt_arena *arena, rtree_error *err)
{
    const rt_sample *sample = state->problem.sample;
    int64_t output_count = state->problem.objective->output_count;
    compute_sample_gradients(state);
    for (int64_t i = 0; i < sample->active_row_count; i++)
        state->raw[sample->unit_rows[i]] = state->gradients[i * output_count];
    return rt_bins_create(data, sample, state->raw, state->problem.collective, execution, arena,
                          &state->problem.bins, err);
}

/* The signal of a treatment effect is weak, and a lower prior would flatten real trends. */
static double get_screening_prior(const rt_boost_problem *problem)
{
    double expected_feature_count = problem->objective->is_effect ? 2 : 0.5;
    return fmin(expected_feature_count / (double)(problem->bins.feature_count + 1), 0.5);
}

static double get_base_prior(int64_t feature_count)
{
    return 0.2 / (double)(feature_count + 1);
}

/* Appends the usable features that are sparse, or else those that are dense. */
static void list_usable_features(screening_state *state, bool is_sparse)
{
    rt_boost_problem *problem = &state->problem;
    const double *probabilities = problem->params.feature_probabilities;
    for (int32_t j = 0; j < problem->bins.feature_count && !state->arena.failed; j++) {
        const rt_binned_feature *feature = &problem->bins.features[j];
        if (rt_is_sparse_feature(feature) != is_sparse || feature->is_constant ||
            (probabilities && probabilities[j] == 0) ||
            (feature->level_count > 0 && problem->params.min_leaf > 1))
            continue;
        problem->sparse_init_count += is_sparse;
        problem->init_features[problem->init_feature_count++] = (rt_init_feature){
            .feature = j,
            .prior = get_screening_prior(problem),
            .basis = feature->level_count || is_sparse
                         ? nullptr
                         : rt_smoother_basis_create(feature, &state->arena),
        };
    }
}

static void list_candidates(screening_state *state)
{
    rt_boost_problem *problem = &state->problem;
    problem->init_features = RT_NEW(&state->arena, rt_init_feature, problem->bins.feature_count);
    list_usable_features(state, false);
    list_usable_features(state, true);
    state->sparse_prior = rt_get_initial_sparse_prior();
    problem->sparse_prior = &state->sparse_prior;
    problem->estimates_sparse_prior = true;
}

static void fit_whole_sample(screening_state *state)
{
    const rt_sample *sample = state->problem.sample;
    rt_init_model_fit(&state->model, sample->unit_rows, sample->active_row_count, true, state->raw);
}

/* Writes log(squared residual + offset) of the current model, by row. The offset is the variance
 * that the model explains: noise below it hides little, and in regions of large signal and
 * moderate noise, lower weights would cost more in bias than they gain in variance. */
static void compute_log_squared_residuals(screening_state *state, double *logs)
{
    const rt_sample *sample = state->problem.sample;
    rt_init_model_predict(&state->model, state->raw);
    compute_sample_gradients(state);
    double signal = 0, noise = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int64_t row = sample->unit_rows[i];
        double deviation = state->raw[row] - state->model.intercepts[0],
               gradient = state->gradients[i];
        logs[row] = state->hessians[i] > 0 ? gradient * gradient / state->hessians[i] : 0;
        signal += state->hessians[i] * deviation * deviation;
        noise += logs[row];
    }
    double offset = (0.5 * signal + 1e-3 * noise) / (double)sample->active_row_count + 1e-30;
    for (int64_t i = 0; i < sample->active_row_count; i++)
        logs[sample->unit_rows[i]] = rt_log(logs[sample->unit_rows[i]] + offset);
}

/* Fits an additive model to the log squared residuals. If the variance varies enough, writes the
 * sample weights over the variances to `weights`, and sets is_weighted. */
static rtree_status estimate_variance_weights(screening_state *state, float *weights,
                                              bool *is_weighted, rtree_error *err)
{
    const rt_sample *sample = state->problem.sample;
    rt_arena scratch = {};
    double *logs = RT_NEW(&scratch, double, sample->row_count);
    if (!logs)
        return rt_set_out_of_memory(err);
    compute_log_squared_residuals(state, logs);
    rt_objective objective;
    rt_objective_data data = {.sample = sample, .outcome = {logs, 1}};
    rtree_status status = rt_quadratic_objective.create(&data, &scratch, &objective, err);
    rt_boost_problem mean_problem = state->problem;
    if (status == RTREE_OK) {
        state->problem.objective = &objective;
        state->problem.weights = nullptr;
        state->problem.sparse_prior = nullptr; /* a few rows cannot show their variance */
        fit_whole_sample(state);
        rt_init_model_predict(&state->model, state->raw);
        state->problem = mean_problem;
        double precision_sum = 0, variance_sum = 0, count = (double)sample->active_row_count;
        for (int64_t i = 0; i < sample->active_row_count; i++) {
            int64_t row = sample->unit_rows[i];
            double precision = rt_exp(-objective.scales[0] * state->raw[row]);
            precision_sum += logs[row] = rt_get_weight(sample->weight, row) * precision;
            variance_sum += rt_get_weight(sample->weight, row) / precision;
        }
        *is_weighted = precision_sum * variance_sum > MIN_WEIGHTING_GAIN * count * count;
        for (int64_t i = 0; *is_weighted && i < sample->active_row_count; i++)
            weights[sample->unit_rows[i]] =
                (float)(logs[sample->unit_rows[i]] * count / precision_sum);
    }
    rt_arena_free(&scratch);
    return status;
}

/* Weights that are estimated from skewed residuals are lower where the outcome happened to be in
 * the long tail, which biases the mean. Signs measure the skew without depending on outliers. */
static bool has_symmetric_residuals(screening_state *state)
{
    int64_t row_count = state->problem.sample->active_row_count, sign_sum = 0;
    rt_init_model_predict(&state->model, state->raw);
    compute_sample_gradients(state);
    for (int64_t i = 0; i < row_count; i++)
        sign_sum += (state->gradients[i] > 0) - (state->gradients[i] < 0);
    return fabs((double)sign_sum) <
           MAX_SIGN_IMBALANCE * (double)row_count + 2 * sqrt((double)row_count);
}

/* Fits the mean, and records each feature's probability of an effect. */
static void fit_mean(screening_state *state)
{
    const rt_boost_problem *problem = &state->problem;
    fit_whole_sample(state);
    for (int32_t index = 0; index < problem->init_feature_count; index++)
        problem->additive_probabilities[problem->init_features[index].feature] =
            state->model.probabilities[index];
}

/* Alternates between the mean and the variance. `weights` has an element for each row. */
static rtree_status fit_with_variance_weights(screening_state *state, float *weights,
                                              rtree_error *err)
{
    const rt_objective *objective = state->problem.objective;
    const float *sample_weights = state->problem.weights;
    bool is_weighted = objective->allows_variance_weights && objective->output_count == 1;
    fit_mean(state);
    for (int iteration = 0; iteration < 2 && is_weighted; iteration++) {
        RT_TRY(estimate_variance_weights(state, weights, &is_weighted, err));
        if (is_weighted)
            state->problem.weights = weights;
        if (state->problem.weights == weights)
            fit_mean(state);
    }
    if (state->problem.weights == weights && !has_symmetric_residuals(state)) {
        state->problem.weights = sample_weights;
        fit_mean(state);
    }
    return RTREE_OK;
}

/* Returns (sum of the Hessians)^2 / (sum of their squares) at the constant model, for output 0. It
 * is far below the row count if few rows hold the information, as in a small treatment arm. */
static double count_effective_rows(const screening_state *state)
{
    const rt_boost_problem *problem = &state->problem;
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < problem->sample->active_row_count; i++) {
        double hessian = state->hessians[i * problem->objective->output_count];
        sum += hessian;
        squares += hessian * hessian;
    }
    return squares > 0 ? sum * sum / squares : 0;
}

/* Keeps the dense features that are most likely to have an additive effect, in that order. */
static void select_init_features(screening_state *state, rt_boost_problem *problem, rt_arena *arena)
{
    int32_t usable_count = state->problem.init_feature_count - state->problem.sparse_init_count;
    double *keys = RT_NEW(&state->arena, double, usable_count);
    problem->init_features = RT_NEW(
        arena, rt_init_feature,
        MAX_INIT_FEATURES + rt_min(state->problem.sparse_init_count, MAX_SPARSE_INIT_FEATURES));
    for (int32_t index = 0; keys && index < usable_count; index++)
        keys[index] = -problem->additive_probabilities[state->problem.init_features[index].feature];
    const int32_t *order = keys ? rt_argsort(keys, 1, usable_count, &state->arena) : nullptr;
    arena->failed |= !order;
    for (int32_t i = 0; i < rt_min(usable_count, MAX_INIT_FEATURES) && !arena->failed; i++) {
        rt_init_feature selected = state->problem.init_features[order[i]];
        double probability = -keys[order[i]];
        if (probability < MIN_INIT_PROBABILITY)
            break;
        selected.prior = fmax(probability * (problem->objective->is_effect ? 0.8 : 0.5),
                              get_base_prior(problem->bins.feature_count));
        if (selected.basis)
            selected.basis =
                rt_smoother_basis_create(&problem->bins.features[selected.feature], arena);
        problem->init_features[problem->init_feature_count++] = selected;
    }
}

/* Appends the sparse features with the largest effects. Boosters share their prior, and use nothing
 * else of the fit to the whole sample. */
static void select_sparse_init_features(screening_state *state, rt_boost_problem *problem,
                                        rt_arena *arena)
{
    int32_t count = state->problem.sparse_init_count;
    if (count == 0)
        return;
    const rt_init_feature *candidates =
        state->problem.init_features + state->problem.init_feature_count - count;
    double *keys = RT_NEW(&state->arena, double, count);
    for (int32_t i = 0; keys && i < count; i++)
        keys[i] = -problem->additive_probabilities[candidates[i].feature];
    const int32_t *order = keys ? rt_argsort(keys, 1, count, &state->arena) : nullptr;
    problem->sparse_prior = RT_NEW_COPY(arena, rt_sparse_prior, &state->sparse_prior, 1);
    arena->failed |= !order;
    for (int32_t i = 0;
         i < rt_min(count, MAX_SPARSE_INIT_FEATURES) && !arena->failed && keys[order[i]] < 0; i++) {
        problem->init_features[problem->init_feature_count++] = candidates[order[i]];
        problem->sparse_init_count++;
    }
}

static rtree_status screen_features(screening_state *state, rt_boost_problem *problem,
                                    const rtree_data *data, rt_execution execution, rt_arena *arena,
                                    rtree_error *err)
{
    const rt_sample *sample = problem->sample;
    int64_t output_count = problem->objective->output_count;
    state->raw = RT_NEW_ZERO(&state->arena, float, sample->row_count *output_count);
    state->gradients = RT_NEW(&state->arena, float, sample->active_row_count *output_count);
    state->hessians = RT_NEW(&state->arena, float, sample->active_row_count *output_count);
    float *weights = RT_NEW_ZERO(arena, float, sample->row_count);
    float *sample_weights = sample->weight ? RT_NEW(arena, float, sample->row_count) : nullptr;
    problem->additive_probabilities = RT_NEW_ZERO(arena, double, data->x.cols);
    if (state->arena.failed || arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t row = 0; sample->weight && row < sample->row_count; row++)
        sample_weights[row] = (float)sample->weight[row];
    state->problem.weights = sample_weights;

    RT_TRY(bin_features(state, data, execution, arena, err));

    problem->effective_row_share = count_effective_rows(state) / (double)sample->active_row_count;
    RT_TRY(rt_collective_average(problem->collective, &problem->effective_row_share, 1, err));
    /* An additive fit interpolates a handful of informative rows, and then sees no noise. */
    if (problem->effective_row_share > 0.25 ||
        problem->effective_row_share * (double)rt_count_problem_rows(problem) >
            MIN_EFFECTIVE_ROW_COUNT)
        list_candidates(state);
    if (!state->arena.failed)
        state->model =
            rt_init_model_create(&state->problem, sample->active_row_count, &state->arena);
    if (state->arena.failed)
        return rt_set_out_of_memory(err);
    state->problem.additive_probabilities = problem->additive_probabilities;
    RT_TRY(fit_with_variance_weights(state, weights, err));
    if (problem->collective)
        RT_TRY(rt_screen_block_features(&state->problem, execution, state->raw, err));
    problem->bins = state->problem.bins;
    problem->weights = state->problem.weights;
    if (problem->params.init_model != RT_INIT_MODEL_NEVER) {
        select_init_features(state, problem, arena);
        select_sparse_init_features(state, problem, arena);
    }
    if (rt_allows_interactions(problem) && !arena->failed) {
        rt_init_model_predict(&state->model, state->raw);
        rt_select_interactions(problem, state->problem.init_features,
                               state->problem.init_feature_count, state->raw, arena);
    }
    return arena->failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

rtree_status rt_boost_problem_prepare(rt_boost_problem *problem, const rtree_data *data,
                                      rt_execution execution, rt_arena *arena, rtree_error *err)
{
    screening_state state = {.problem = *problem};
    rtree_status status = screen_features(&state, problem, data, execution, arena, err);
    rt_arena_free(&state.arena);
    return status;
}

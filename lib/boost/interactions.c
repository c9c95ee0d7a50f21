#include "boost/interactions.h"

#include <string.h>

#include "base/memory_meter.h"
#include "base/sort.h"
#include "boost/smoother.h"
#include "math/elementary.h"
#include "math/linalg.h"
#include "tree/histogram_builder.h"

/* With more rows, the trees fit interactions about as well. */
static constexpr int64_t MAX_ROW_COUNT = 20000;
/* The limit on rows x pairs in the screening, which keeps its time below that of the trees. */
static constexpr double MAX_SCREENING_WORK = 5e6;
static constexpr int32_t MAX_INTERACTION_COUNT = 10;
/* The selection ends after this many pairs with a posterior below MIN_SELECTED_PROBABILITY. */
static constexpr int MAX_REJECTION_COUNT = 3;
static constexpr double MIN_SELECTED_PROBABILITY = 0.15;
/* A less probable interaction would add a tree to a booster, and little to its estimates. */
static constexpr double MIN_FITTED_PROBABILITY = 0.1;
static constexpr int32_t MAX_LEAF_COUNT = 64;

/* Each term is the product of one smoother term of each feature: 1 is the line, and 2 and 3 are
 * curved. Term 0 is the constant. The leading terms serve the screening and the dispersion. */
static constexpr int TERM_COUNT = 10;
static constexpr int LEADING_TERM_COUNT = 5;
static constexpr int TERM_ORDERS[TERM_COUNT][2] = {{0, 0}, {1, 1}, {1, 2}, {2, 1}, {2, 2},
                                                   {1, 3}, {3, 1}, {2, 3}, {3, 2}, {3, 3}};

typedef struct interaction_state {
    const rt_boost_problem *problem;
    rt_objective_batch batch;    /* the rows that are fitted */
    float *gradients, *hessians; /* by element of batch.rows, and output */
    double *coefficients;        /* output_count x TERM_COUNT */
    float *values;               /* of the last interaction, by data row and output */
} interaction_state;

bool rt_allows_interactions(const rt_boost_problem *problem)
{
    /* A memory trial follows the choice of the full fit. */
    double row_count = (double)problem->sample->active_row_count * rt_get_trial_row_ratio();
    return (problem->objective->is_effect || problem->objective->allows_interactions) &&
           problem->params.init_model != RT_INIT_MODEL_NEVER && problem->params.min_leaf <= 1 &&
           !problem->collective && row_count <= MAX_ROW_COUNT;
}

static interaction_state create_state(const rt_boost_problem *problem, rt_objective_batch batch,
                                      rt_arena *arena)
{
    int64_t output_count = problem->objective->output_count;
    return (interaction_state){
        .problem = problem,
        .batch = batch,
        .gradients = RT_NEW(arena, float, batch.row_count *output_count),
        .hessians = RT_NEW(arena, float, batch.row_count *output_count),
        .coefficients = RT_NEW(arena, double, output_count *TERM_COUNT),
        .values = RT_NEW_ZERO(arena, float, problem->sample->row_count *output_count)};
}

static const double *get_factors(const rt_boost_problem *problem, const rt_init_feature *feature,
                                 int64_t row)
{
    return rt_smoother_get_terms(feature->basis,
                                 problem->bins.features[feature->feature].row_bins[row]);
}

static inline void compute_terms(const rt_boost_problem *problem, const rt_interaction *interaction,
                                 int64_t row, double terms[static TERM_COUNT])
{
    const double *first = get_factors(problem, &interaction->features[0], row);
    const double *second = get_factors(problem, &interaction->features[1], row);
    terms[0] = 1;
    for (int t = 1; t < TERM_COUNT; t++)
        terms[t] = first[TERM_ORDERS[t][0]] * second[TERM_ORDERS[t][1]];
}

/* ---- The posterior mean ---------------------------------------------------------------------- */

typedef struct normal_equations {
    double matrix[TERM_COUNT * TERM_COUNT], moments[TERM_COUNT];
    double dispersion; /* the variance of a moment, over its element of the diagonal */
} normal_equations;

/* The dispersion is the largest of three estimates: that of the rows, and the sandwich estimates of
 * the leading terms by row and by sampling unit. */
static normal_equations sum_normal_equations(const interaction_state *state,
                                             const rt_interaction *interaction, int64_t output)
{
    const int32_t *units = state->problem->sample->unit_of_row, *rows = state->batch.rows;
    int64_t stride = state->problem->objective->output_count;
    normal_equations equations = {};
    double unit_scores[LEADING_TERM_COUNT] = {}, gradient_square = 0, row_square = 0,
           unit_square = 0, information = 0;
    for (int64_t i = 0; i < state->batch.row_count; i++) {
        double gradient = state->gradients[i * stride + output], terms[TERM_COUNT];
        double hessian = state->hessians[i * stride + output];
        bool ends_unit = i + 1 == state->batch.row_count || units[rows[i + 1]] != units[rows[i]];
        compute_terms(state->problem, interaction, rows[i], terms);
        rt_add_scaled(equations.moments, -gradient, terms, TERM_COUNT);
        for (int64_t t = 0; hessian > 0 && t < TERM_COUNT; t++)
            rt_add_scaled(equations.matrix + t * TERM_COUNT, hessian * terms[t], terms, TERM_COUNT);
        gradient_square += gradient * gradient;
        for (int t = 1; t < LEADING_TERM_COUNT; t++) {
            information += hessian * terms[t] * terms[t];
            row_square += rt_square(gradient * terms[t]);
            unit_scores[t] += gradient * terms[t];
            unit_square += ends_unit ? rt_square(unit_scores[t]) : 0;
            unit_scores[t] = ends_unit ? 0 : unit_scores[t];
        }
    }
    if (information > 0)
        equations.dispersion = fmax(fmax(row_square, unit_square) / information,
                                    gradient_square / equations.matrix[0]);
    return equations;
}

/* Under the prior, the variance of term 1 is variance_ratio times that of the mean residual. A
 * factor of order 2 multiplies it by `decay`, and one of order 3 by half of that. Writes the
 * posterior mean, and returns the log of the Bayes factor against no interaction. */
static double solve_ridge(const normal_equations *equations, double variance_ratio, double decay,
                          double coefficients[static TERM_COUNT])
{
    double order_weights[] = {1, 1, decay, decay / 2};
    double factor[TERM_COUNT * TERM_COUNT], penalties[TERM_COUNT], volume = 1;
    memcpy(factor, equations->matrix, sizeof factor);
    for (int64_t t = 1; t < TERM_COUNT; t++) {
        double weight = order_weights[TERM_ORDERS[t][0]] * order_weights[TERM_ORDERS[t][1]];
        factor[t * (TERM_COUNT + 1)] += penalties[t] =
            equations->matrix[0] / (variance_ratio * weight);
    }
    (void)rt_cholesky(factor, TERM_COUNT, RT_RANK_TOLERANCE);
    memcpy(coefficients, equations->moments, sizeof equations->moments);
    rt_cholesky_solve(factor, TERM_COUNT, coefficients);
    for (int64_t t = 1; t < TERM_COUNT; t++)
        volume *= fmax(rt_square(factor[t * (TERM_COUNT + 1)]) / penalties[t], 1);
    double explained = rt_dot(coefficients, equations->moments, TERM_COUNT) -
                       rt_square(equations->moments[0]) / equations->matrix[0];
    return (explained / equations->dispersion - rt_log(volume)) / 2;
}

/* Rounds to 8 bits of the largest coefficient. A tree of so smooth a function has nearly tied
 * splits, between which the rounding errors of the data would otherwise decide. */
static void round_coefficients(double coefficients[static TERM_COUNT])
{
    double max_size = 0;
    for (int t = 0; t < TERM_COUNT; t++)
        max_size = fmax(max_size, fabs(coefficients[t]));
    if (!isnormal(max_size))
        return;
    double spacing = ldexp(1, ilogb(max_size) - 7);
    for (int t = 0; t < TERM_COUNT; t++)
        coefficients[t] = spacing * round(coefficients[t] / spacing);
}

/* Writes the posterior mean over a grid of priors, and returns the posterior probability of an
 * interaction. */
static double compute_posterior(const normal_equations *equations, double prior,
                                double coefficients[static TERM_COUNT])
{
    constexpr int grid_size = 10;
    static constexpr double variance_ratios[grid_size / 2] = {4, 16, 64, 256, 4096};
    static constexpr double decays[] = {0.05, 0.4};
    /* Smaller residuals are the rounding errors of floats. */
    constexpr double min_dispersion = 1e-12;
    memset(coefficients, 0, TERM_COUNT * sizeof *coefficients);
    if (!(equations->dispersion > min_dispersion))
        return 0;
    double solutions[grid_size][TERM_COUNT], weights[grid_size], shift = 0, evidence = 0;
    for (int g = 0; g < grid_size; g++) {
        weights[g] = solve_ridge(equations, variance_ratios[g / 2], decays[g % 2], solutions[g]);
        shift = fmax(shift, weights[g]);
    }
    for (int g = 0; g < grid_size; g++)
        evidence += weights[g] = prior / grid_size * rt_exp(weights[g] - shift);
    double total = evidence + (1 - prior) * rt_exp(-shift);
    for (int g = 0; evidence / total > MIN_FITTED_PROBABILITY && g < grid_size; g++)
        rt_add_scaled(coefficients, weights[g] / total, solutions[g], TERM_COUNT);
    round_coefficients(coefficients);
    return evidence / total;
}

/* Fits `interaction` to the residuals of state->batch, and returns its largest posterior
 * probability for any output. Sets state->values if that exceeds MIN_FITTED_PROBABILITY. */
static double fit_interaction(const interaction_state *state, const rt_interaction *interaction)
{
    const rt_boost_problem *problem = state->problem;
    int64_t output_count = problem->objective->output_count;
    double probability = 0;
    rt_compute_weighted_gradients(problem, state->batch, state->gradients, state->hessians);
    for (int64_t k = 0; k < output_count; k++) {
        normal_equations equations = sum_normal_equations(state, interaction, k);
        probability = fmax(probability, compute_posterior(&equations, interaction->prior,
                                                          state->coefficients + k * TERM_COUNT));
    }
    for (int64_t i = 0;
         probability > MIN_FITTED_PROBABILITY && i < problem->sample->active_row_count; i++) {
        int64_t row = problem->sample->unit_rows[i];
        double terms[TERM_COUNT];
        compute_terms(problem, interaction, row, terms);
        for (int64_t k = 0; k < output_count; k++)
            state->values[row * output_count + k] =
                (float)rt_dot(terms, state->coefficients + k * TERM_COUNT, TERM_COUNT);
    }
    return probability;
}

/* ---- Conversion to a tree -------------------------------------------------------------------- */

/* Builds a regression tree of state->values on the two features, from the rows of state->batch. */
static rt_bin_tree build_tree(const interaction_state *state, const rt_interaction *interaction,
                              rt_histogram_builder *builder, rt_random *random)
{
    rt_objective_batch batch = state->batch;
    int64_t output_count = state->problem->objective->output_count;
    int64_t channel_count = rt_min(output_count, RT_MAX_CHANNEL_COUNT);
    for (int64_t i = 0; i < batch.row_count; i++)
        for (int64_t channel = 0; channel < channel_count; channel++) {
            float sum = 0;
            for (int64_t k = channel; k < output_count; k += channel_count)
                sum += state->values[batch.rows[i] * output_count + k];
            state->gradients[i * channel_count + channel] = sum;
            state->hessians[i * channel_count + channel] = 1;
        }
    for (int side = 0; side < 2; side++)
        rt_histogram_builder_add_feature(builder, interaction->features[side].feature, 0, 1,
                                         random);
    rt_histogram_tree_params params = {
        .max_leaves = MAX_LEAF_COUNT, .max_depth = 10, .min_leaf = 1, .min_split = 2};
    rt_tree_gradients targets = {batch.rows, batch.row_count, state->gradients, state->hessians};
    return rt_build_histogram_tree(builder, &params, targets, random);
}

/* Gives each leaf the mean of state->values over its active rows, and adds the tree to `raw`. */
static rt_forest_tree apply_tree(const interaction_state *state, rt_bin_tree tree, float *raw,
                                 rt_arena *arena)
{
    const rt_boost_problem *problem = state->problem;
    const rt_sample *sample = problem->sample;
    int64_t output_count = problem->objective->output_count;
    int32_t new_leaves[RT_MAX_BIN_TREE_LEAVES];
    rt_forest_tree exported = {
        .structure = rt_convert_bin_tree(&problem->bins, tree, arena, new_leaves),
        .values = RT_NEW(arena, double, (tree.split_count + 1) * output_count)};
    for (int64_t k = 0; k < output_count && !arena->failed; k++) {
        double means[MAX_LEAF_COUNT] = {}, row_counts[MAX_LEAF_COUNT] = {};
        for (int64_t i = 0; i < sample->active_row_count; i++) {
            int64_t row = sample->unit_rows[i];
            means[tree.row_leaves[row]] += state->values[row * output_count + k];
            row_counts[tree.row_leaves[row]]++;
        }
        for (int32_t leaf = 0; leaf <= tree.split_count; leaf++) {
            means[leaf] = (float)(means[leaf] / row_counts[leaf]);
            exported.values[new_leaves[leaf] * output_count + k] =
                problem->objective->scales[k] * means[leaf];
        }
        for (int64_t row = 0; row < sample->row_count; row++)
            raw[row * output_count + k] += (float)means[tree.row_leaves[row]];
    }
    return exported;
}

void rt_fit_interactions(const rt_boost_problem *problem, const int32_t *rows, int64_t row_count,
                         rt_random random, float *raw, rt_arena *arena, rt_forest_tree *trees)
{
    if (problem->interaction_count == 0)
        return;
    [[gnu::cleanup(rt_arena_free)]] rt_arena scratch = {};
    interaction_state state =
        create_state(problem, (rt_objective_batch){rows, row_count, raw}, &scratch);
    int32_t channel_count = (int32_t)rt_min(problem->objective->output_count, RT_MAX_CHANNEL_COUNT);
    rt_histogram_builder *builder = rt_histogram_builder_create(
        &problem->bins, row_count, channel_count, MAX_LEAF_COUNT, 2, &scratch);
    arena->failed |= scratch.failed;
    for (int32_t index = 0; index < problem->interaction_count && !arena->failed; index++) {
        const rt_interaction *interaction = &problem->interactions[index];
        if (fit_interaction(&state, interaction) > MIN_FITTED_PROBABILITY)
            trees[index] =
                apply_tree(&state, build_tree(&state, interaction, builder, &random), raw, arena);
    }
}

/* ---- Selection ------------------------------------------------------------------------------- */

/* The numeric features that are screened, and their pairs. */
typedef struct pair_list {
    int64_t feature_count, pair_count;
    rt_init_feature *features; /* whose priors include the evidence of an additive effect */
    rt_interaction *pairs;
    double *keys; /* by pair: about -2 log of its posterior odds */
} pair_list;

/* Keeps the candidates that are most likely to have an additive effect. Features with such an
 * effect are also more likely to interact. */
static pair_list list_pairs(const rt_boost_problem *problem, const rt_init_feature *candidates,
                            int32_t candidate_count, rt_arena *arena)
{
    double cell_count =
        (double)(problem->sample->active_row_count * problem->objective->output_count);
    int64_t capacity =
        rt_min(candidate_count, 2 + (int64_t)sqrt(2 * MAX_SCREENING_WORK / fmax(cell_count, 500)));
    pair_list list = {.features = RT_NEW(arena, rt_init_feature, capacity),
                      .pairs = RT_NEW(arena, rt_interaction, capacity * capacity / 2),
                      .keys = RT_NEW(arena, double, capacity *capacity / 2)};
    double *keys = RT_NEW(arena, double, candidate_count);
    for (int32_t i = 0; keys && i < candidate_count; i++)
        keys[i] = -problem->additive_probabilities[candidates[i].feature];
    const int32_t *order = arena->failed ? nullptr : rt_argsort(keys, 1, candidate_count, arena);
    for (int32_t i = 0; order && i < candidate_count && list.feature_count < capacity; i++) {
        rt_init_feature feature = candidates[order[i]];
        if (!feature.basis)
            continue;
        feature.prior = fmax(feature.prior, -keys[order[i]]);
        for (int64_t j = 0; j < list.feature_count; j++) {
            double prior = feature.prior * list.features[j].prior / 2;
            list.keys[list.pair_count] = INFINITY;
            list.pairs[list.pair_count++] = (rt_interaction){{feature, list.features[j]}, prior};
        }
        list.features[list.feature_count++] = feature;
    }
    return list;
}

/* Lowers list->keys by the score statistics of the leading terms for `output`. `work` has 4 vectors
 * for each feature and for one more: the factors of orders 1 and 2, and their squares. */
static void screen_pairs(const interaction_state *state, const pair_list *list, int64_t output,
                         double *work)
{
    int64_t count = state->batch.row_count, stride = state->problem->objective->output_count;
    double *products = work + 4 * list->feature_count * count;
    for (int64_t j = 0, pair = 0; j < list->feature_count; j++) {
        for (int64_t i = 0; i < count; i++) {
            const double *factors =
                get_factors(state->problem, &list->features[j], state->batch.rows[i]);
            double gradient = state->gradients[i * stride + output];
            for (int64_t v = 0; v < 2; v++) {
                work[(4 * j + v) * count + i] = factors[v + 1];
                work[(4 * j + v + 2) * count + i] = rt_square(factors[v + 1]);
                products[v * count + i] = gradient * factors[v + 1];
                products[(v + 2) * count + i] = rt_square(gradient * factors[v + 1]);
            }
        }
        for (int64_t other = 0; other < j; other++, pair++) {
            double statistics[LEADING_TERM_COUNT];
            for (int t = 1; t < LEADING_TERM_COUNT; t++) {
                const double *a = products + (TERM_ORDERS[t][0] - 1) * count;
                const double *b = work + (4 * other + TERM_ORDERS[t][1] - 1) * count;
                double variance = rt_dot_long(a + 2 * count, b + 2 * count, count);
                statistics[t] = variance > 0 ? rt_square(rt_dot_long(a, b, count)) / variance : 0;
            }
            /* The curved terms are shrunk more, and count only beyond what noise gives. */
            double curved = 0.8 * (statistics[2] + statistics[3] + statistics[4]) - 4;
            double score = statistics[1] + fmax(curved, 0) + 2 * rt_log(list->pairs[pair].prior);
            list->keys[pair] = fmin(list->keys[pair], -score);
        }
    }
}

/* Appends `pair`, which has the posterior `probability` on the whole sample. */
static void add_interaction(rt_boost_problem *problem, rt_interaction pair, double probability,
                            rt_arena *arena)
{
    pair.prior = fmax(pair.prior, 0.9 * probability);
    for (int side = 0; side < 2; side++) {
        int32_t feature = pair.features[side].feature;
        pair.features[side].basis =
            rt_smoother_basis_create(&problem->bins.features[feature], arena);
        problem->additive_probabilities[feature] =
            fmax(problem->additive_probabilities[feature], probability);
    }
    problem->interactions[problem->interaction_count++] = pair;
}

void rt_select_interactions(rt_boost_problem *problem, const rt_init_feature *candidates,
                            int32_t candidate_count, float *raw, rt_arena *arena)
{
    const rt_sample *sample = problem->sample;
    int64_t output_count = problem->objective->output_count;
    [[gnu::cleanup(rt_arena_free)]] rt_arena scratch = {};
    rt_objective_batch batch = {sample->unit_rows, sample->active_row_count, raw};
    interaction_state state = create_state(problem, batch, &scratch);
    pair_list list = list_pairs(problem, candidates, candidate_count, &scratch);
    double *work = RT_NEW(&scratch, double, 4 * (list.feature_count + 1) * batch.row_count);
    problem->interactions = RT_NEW(arena, rt_interaction, MAX_INTERACTION_COUNT);
    arena->failed |= scratch.failed;
    if (arena->failed || list.pair_count == 0)
        return;
    rt_compute_weighted_gradients(problem, batch, state.gradients, state.hessians);
    for (int64_t k = 0; k < output_count; k++)
        screen_pairs(&state, &list, k, work);
    const int32_t *order = rt_argsort(list.keys, 1, list.pair_count, &scratch);
    arena->failed |= !order;
    for (int64_t i = 0;
         order && i < list.pair_count && i - problem->interaction_count < MAX_REJECTION_COUNT &&
         problem->interaction_count < MAX_INTERACTION_COUNT;
         i++) {
        double probability = fit_interaction(&state, &list.pairs[order[i]]);
        if (!(probability > MIN_SELECTED_PROBABILITY))
            continue;
        add_interaction(problem, list.pairs[order[i]], probability, arena);
        for (int64_t cell = 0; cell < sample->row_count * output_count; cell++)
            raw[cell] += state.values[cell];
    }
}

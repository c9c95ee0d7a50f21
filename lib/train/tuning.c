/* A coordinate search. Each trial is two small forests, which share their seeds with every other
 * trial's. */
#include "train/tuning.h"

#include "train/random_forest.h"

static constexpr int LEAF_RATIO = 3;
static constexpr int FREQUENCY_DEPTH = 4;

typedef struct tuning_search {
    const rt_train_context *context;
    rtree_options best;
    rt_forest_params best_params; /* of the trial that was accepted last */
    double *best_loss, *loss;     /* by row; NaN where a trial has no estimate */
    double *estimates[2], *mean, *scratch;
    double *split_frequencies; /* by feature: the first trial's splits near the root */
    bool has_baseline;
} tuning_search;

/* Weights each split by the fraction of the rows that it would have in a balanced tree. */
static void add_split_frequencies(const rt_tree_structure *structure, double *split_frequencies)
{
    int32_t nodes[1 << FREQUENCY_DEPTH];
    nodes[1] = structure->split_count > 0 ? 0 : ~0;
    for (int heap_index = 1; heap_index < 1 << FREQUENCY_DEPTH; heap_index++) {
        const rt_split *split =
            nodes[heap_index] >= 0 ? &structure->splits[nodes[heap_index]] : nullptr;
        if (split)
            split_frequencies[split->feature] += ldexp(1, -ilogb(heap_index));
        for (int side = 0; side < 2 && 2 * heap_index < 1 << FREQUENCY_DEPTH; side++)
            nodes[2 * heap_index + side] = split ? split->child[side] : ~0;
    }
}

[[nodiscard]] static rtree_status train_trial_forest(const rt_train_context *context,
                                                     const rtree_options *options,
                                                     rtree_forest **out, rtree_error *err)
{
    rt_train_context trial;
    rtree_status status =
        rt_train_context_init(&trial, &context->data, context->ranks, options, err);
    if (status == RTREE_OK)
        status = rt_train_context_create_score(&trial, err);
    if (status == RTREE_OK)
        status = rt_train_random_forest(&trial, err);
    return rt_train_context_finish(&trial, status, out, err);
}

[[nodiscard]] static rtree_status
predict_trial_half(tuning_search *search, const rtree_options *trial, int half, rtree_error *err)
{
    const rt_train_context *context = search->context;
    rtree_options options = *trial;
    rt_random seed = rt_random_create_stream(context->params.seed, "tuning", half);
    rt_option_set_int(&options, RT_KEY_SEED, (int64_t)(seed.state >> 1));
    rt_option_set_int(&options, RT_KEY_TUNE, 0);
    rt_option_set_int(&options, RT_KEY_STAGES, 1);
    rt_option_set_int(&options, RT_KEY_GROUP_SIZE, 1);
    rt_option_set_int(&options, RT_KEY_TREES, RT_TUNING_TREE_COUNT);
    rt_unset_estimator_range(&options);
    rtree_forest *forest = nullptr;
    RT_TRY(train_trial_forest(context, &options, &forest, err));
    for (int64_t tree = 0; !search->has_baseline && tree < RT_TUNING_TREE_COUNT; tree++)
        add_split_frequencies(&forest->trees[tree].structure, search->split_frequencies);
    rtree_matrix x = rt_feature_view_get_matrix(&context->ranks->features);
    rt_prediction_buffers results = {.estimates = search->estimates[half],
                                     .capacity = x.rows * context->score.output_count};
    rtree_status status = rt_forest_predict(forest, &x, &context->sample, &options, results, err);
    rt_forest_free(forest);
    return status;
}

/* Monte Carlo variance adds to the loss in proportion to 1 / trees, which would penalize small
 * leaves. The losses of two forests and of their average extrapolate to infinitely many trees. */
static void compute_row_losses(tuning_search *search)
{
    const rt_score *score = &search->context->score;
    const rt_sample *sample = &search->context->sample;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int64_t row = sample->unit_rows[i];
        const double *first = search->estimates[0] + row * score->output_count;
        const double *second = search->estimates[1] + row * score->output_count;
        bool is_defined = true;
        for (int64_t k = 0; k < score->output_count; k++) {
            search->mean[k] = first[k] / 2 + second[k] / 2;
            is_defined &= !isnan(search->mean[k]);
        }
        search->loss[row] =
            !is_defined ? NAN
                        : 2 * score->type->compute_loss(score, row, search->mean, search->scratch) -
                              score->type->compute_loss(score, row, first, search->scratch) / 2 -
                              score->type->compute_loss(score, row, second, search->scratch) / 2;
    }
}

/* The decrease in loss from the best trial to the last, in standard errors, over the rows where
 * both are defined. */
static double compute_improvement(const tuning_search *search)
{
    const rt_sample *sample = &search->context->sample;
    double total = 0, squares = 0, scale = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        double decrease =
            search->best_loss[sample->unit_rows[i]] - search->loss[sample->unit_rows[i]];
        scale = isfinite(decrease) && fabs(decrease) > scale ? fabs(decrease) : scale;
    }
    for (int64_t unit = 0; scale > 0 && unit < sample->unit_count; unit++) {
        double sum = 0;
        for (int64_t i = sample->unit_offsets[unit]; i < sample->unit_offsets[unit + 1]; i++) {
            int64_t row = sample->unit_rows[i];
            double decrease = (search->best_loss[row] - search->loss[row]) / scale;
            sum += isfinite(decrease) ? rt_get_weight(sample->weight, row) * decrease : 0;
        }
        total += sum;
        squares += sum * sum;
    }
    double variance = squares - total * total / (double)sample->unit_count;
    return variance > 0 ? total / sqrt(variance) : 0;
}

/* The improvement that a trial must exceed. Wrongly selecting a smoother forest costs little, and
 * wrongly selecting a rougher one costs much. */
static constexpr double MIN_GAIN_SMOOTHER = 0;
static constexpr double MIN_GAIN_ROUGHER = 0.7;

/* Runs `trial`, writes its improvement to `gain`, and accepts it if it is the first or if gain >
 * min_gain. */
[[nodiscard]] static rtree_status evaluate_trial(tuning_search *search, const rtree_options *trial,
                                                 double min_gain, double *gain, rtree_error *err)
{
    for (int half = 0; half < 2; half++)
        RT_TRY(predict_trial_half(search, trial, half, err));
    compute_row_losses(search);
    *gain = search->has_baseline ? compute_improvement(search) : INFINITY;
    search->has_baseline = true;
    if (*gain > min_gain) {
        double *previous_loss = search->best_loss;
        search->best_loss = search->loss;
        search->loss = previous_loss;
        search->best = *trial;
        search->best_params = rt_parse_forest_params(trial);
    }
    return RTREE_OK;
}

/* Tries feature weights that are quadratic in the split frequencies, limited to [0.02, 1], and then
 * half the mtry. */
[[nodiscard]] static rtree_status tune_features(tuning_search *search, bool tunes_weights,
                                                bool tunes_mtry, rtree_error *err)
{
    const rt_train_context *context = search->context;
    int64_t feature_count = context->ranks->feature_count;
    double gain = 0, total = 0, weight_sum = 0, mtry = context->tree_params.mtry;
    for (int64_t j = 0; j < feature_count; j++)
        total += search->split_frequencies[j];
    if (tunes_weights && total > 0) {
        for (int64_t j = 0; j < feature_count; j++) {
            double ratio = search->split_frequencies[j] * (double)feature_count / total / 2;
            weight_sum += search->split_frequencies[j] = fmin(1, fmax(ratio * ratio, 0.02));
        }
        rtree_options trial = search->best;
        rt_option_set_doubles(&trial, RT_KEY_COLUMN_WEIGHTS, search->split_frequencies,
                              feature_count);
        if (tunes_mtry)
            rt_option_set_double(&trial, RT_KEY_MTRY, fmin(weight_sum, mtry));
        RT_TRY(evaluate_trial(search, &trial, MIN_GAIN_ROUGHER / 2, &gain, err));
    }
    if (!tunes_mtry)
        return RTREE_OK;
    rtree_options trial = search->best;
    if (search->best_params.has_mtry)
        mtry = search->best_params.mtry;
    rt_option_set_double(&search->best, RT_KEY_MTRY, mtry);
    rt_option_set_double(&trial, RT_KEY_MTRY, mtry / 2);
    return mtry >= 2 ? evaluate_trial(search, &trial, MIN_GAIN_SMOOTHER, &gain, err) : RTREE_OK;
}

/* Increases min_leaf until the loss rises by 2 standard errors. If no increase is accepted, tries
 * half. */
[[nodiscard]] static rtree_status tune_min_leaf(tuning_search *search, rtree_error *err)
{
    int64_t first = search->best_params.has_min_leaf ? search->best_params.min_leaf
                                                     : search->context->tree_params.min_leaf;
    int64_t max_size = search->context->sample.active_row_count / 8;
    double gain = 0;
    rt_option_set_int(&search->best, RT_KEY_MIN_LEAF, first);
    rtree_options trial = search->best;
    for (int64_t size = rt_max(5, first * LEAF_RATIO); size <= max_size && gain > -2;
         size *= LEAF_RATIO) {
        rt_option_set_int(&trial, RT_KEY_MIN_LEAF, size);
        RT_TRY(evaluate_trial(search, &trial, MIN_GAIN_SMOOTHER, &gain, err));
    }
    if (first == 1 || (search->best_params.has_min_leaf && search->best_params.min_leaf > first))
        return RTREE_OK;
    rt_option_set_int(&trial, RT_KEY_MIN_LEAF, rt_max(1, first / 2));
    return evaluate_trial(search, &trial, MIN_GAIN_ROUGHER, &gain, err);
}

[[nodiscard]] static rtree_status run_search(tuning_search *search, rtree_error *err)
{
    const rt_train_context *context = search->context;
    double gain = 0;
    RT_TRY(evaluate_trial(search, &context->options, 0, &gain, err));
    bool tunes_min_leaf = !context->params.has_min_leaf && !context->tree_params.regular_leaf;
    if (tunes_min_leaf)
        RT_TRY(tune_min_leaf(search, err));
    RT_TRY(tune_features(search, !context->tree_params.feature_weights, !context->params.has_mtry,
                         err));
    /* With fewer features to split on, leaves of the same size are narrower in each feature. */
    if (tunes_min_leaf && !context->tree_params.feature_weights &&
        search->best_params.feature_weights)
        RT_TRY(tune_min_leaf(search, err));
    if (context->params.has_honesty_fraction || !context->forest->sampling.honest)
        return RTREE_OK;
    rtree_options trial = search->best;
    rt_option_set_double(&trial, RT_KEY_HONESTY_FRACTION, 0.75);
    return evaluate_trial(search, &trial, MIN_GAIN_ROUGHER, &gain, err);
}

rtree_status rt_tune_random_forest(rt_train_context *context, rtree_error *err)
{
    const rt_score *score = &context->score;
    if (!score->type->compute_loss)
        return rt_set_error(err, RTREE_UNSUPPORTED, "tune needs a loss, and the %s score has none",
                            score->type->name);
    rt_arena arena = {};
    tuning_search search = {
        .context = context,
        .best_loss = RT_NEW(&arena, double, score->row_count),
        .loss = RT_NEW(&arena, double, score->row_count),
        .estimates = {RT_NEW(&arena, double, score->row_count * score->output_count),
                      RT_NEW(&arena, double, score->row_count * score->output_count)},
        .mean = RT_NEW(&arena, double, score->output_count),
        .scratch = RT_NEW(&arena, double, rt_score_get_scratch_size(score, 1, 0)),
        .split_frequencies = RT_NEW_ZERO(&context->scratch, double, context->ranks->feature_count),
    };
    rtree_status status = arena.failed || !search.split_frequencies ? rt_set_out_of_memory(err)
                                                                    : run_search(&search, err);
    rt_arena_free(&arena);
    RT_TRY(status);

    /* The options now hold the selected values, and must reproduce the trees without a search. */
    rt_option_set_int(&search.best, RT_KEY_TUNE, 0);
    rt_option_set_int(&search.best, RT_KEY_STAGES, 1);
    return rt_train_context_set_options(context, &search.best, err);
}

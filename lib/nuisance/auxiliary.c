#include "nuisance/auxiliary.h"

#include "train/train.h"

static constexpr double PROPENSITY_MARGIN = 0.02;
static constexpr int DEFAULT_RANDOM_FOREST_TREE_COUNT = 500;

rtree_options rt_make_nuisance_options(const rtree_options *options, const char *purpose)
{
    static const rt_key inherited_keys[] = {RT_KEY_THREADS, RT_KEY_EQUALIZE_CLUSTERS,
                                            RT_KEY_BLOCK_LENGTH, RT_KEY_MTRY};
    rt_forest_params params = rt_parse_forest_params(options);
    rtree_options auxiliary = {};
    for (size_t i = 0; options && i < sizeof inherited_keys / sizeof *inherited_keys; i++)
        auxiliary.values[inherited_keys[i]] = options->values[inherited_keys[i]];
    auxiliary.callbacks[RT_CALLBACK_PROGRESS] =
        options ? options->callbacks[RT_CALLBACK_PROGRESS] : (rt_callback){};
    rt_random seed = rt_random_create_stream(params.seed, purpose, 0);
    rt_option_set_int(&auxiliary, RT_KEY_SEED, (int64_t)(seed.state >> 1));
    rt_option_set_int(&auxiliary, RT_KEY_GROUP_SIZE, 1);
    double fraction = params.sample_fraction;
    if (fraction < 0.5)
        rt_option_set_double(&auxiliary, RT_KEY_SAMPLE_FRACTION, fraction);
    rt_option_set_double(&auxiliary, RT_KEY_PROBABILITY_MARGIN, PROPENSITY_MARGIN);
    /* A boosted forest selects its own size, so its nuisance estimates stay the same when it is
     * extended. */
    int64_t estimator_count = params.nuisance_estimator_count;
    /* A tuned forest is a random forest. */
    if (params.round_count == 1 || params.tune) {
        rt_option_set_int(&auxiliary, RT_KEY_STAGES, 1);
        estimator_count =
            estimator_count > 0 ? estimator_count : rt_max(50, params.estimator_count / 4);
    }
    if (estimator_count > 0)
        rt_option_set_int(&auxiliary, RT_KEY_TREES, estimator_count);
    return auxiliary;
}

rtree_options rt_make_random_forest_nuisance_options(const rtree_options *options,
                                                     const char *purpose, const char *score,
                                                     int64_t min_leaf)
{
    rtree_options auxiliary = rt_make_nuisance_options(options, purpose);
    rt_option_set_string(&auxiliary, RT_KEY_SCORE, score);
    rt_option_set_int(&auxiliary, RT_KEY_MIN_LEAF, min_leaf);
    rt_option_set_int(&auxiliary, RT_KEY_STAGES, 1);
    if (!rt_parse_forest_params(&auxiliary).has_estimator_count)
        rt_option_set_int(&auxiliary, RT_KEY_TREES, DEFAULT_RANDOM_FOREST_TREE_COUNT);
    return auxiliary;
}

/* With very few trees or units, a row may never be out of bag. It then gets the in-sample estimate
 * of all trees. */
[[nodiscard]] static rtree_status predict_never_out_of_bag_rows(const rtree_forest *forest,
                                                                const rtree_matrix *x,
                                                                double *estimates, rtree_error *err)
{
    int64_t output_count = forest->score.output_count;
    rt_arena arena = {};
    double *values = RT_NEW(&arena, double, x->cols);
    rtree_status status = values ? RTREE_OK : rt_set_out_of_memory(err);
    for (int64_t row = 0; row < x->rows && status == RTREE_OK; row++) {
        if (!isnan(estimates[row * output_count]))
            continue;
        rt_matrix_copy_rows(x, row, 1, values);
        rtree_matrix point = rt_matrix_wrap(values, 1, x->cols);
        rt_prediction_buffers results = {.estimates = estimates + row * output_count,
                                         .capacity = output_count};
        status = rt_forest_predict(forest, &point, nullptr, nullptr, results, err);
    }
    rt_arena_free(&arena);
    return status;
}

rtree_status rt_predict_out_of_bag(const rtree_forest *forest, const rtree_matrix *x,
                                   const rt_sample *sample, const rtree_options *options,
                                   double *estimates, rtree_error *err)
{
    rt_prediction_buffers results = {.estimates = estimates,
                                     .capacity = x->rows * forest->score.output_count};
    RT_TRY(rt_forest_predict(forest, x, sample, options, results, err));
    return predict_never_out_of_bag_rows(forest, x, estimates, err);
}

rtree_data rt_make_nuisance_data(const rtree_data *data, rt_role outcome)
{
    rtree_data view = {.x = data->x, .schema = data->schema, .duplicates = data->duplicates};
    view.duplicates.is_resolved = true;
    view.roles[RT_ROLE_OUTCOME] = outcome;
    view.roles[RT_ROLE_WEIGHT] = data->roles[RT_ROLE_WEIGHT];
    view.roles[RT_ROLE_CLUSTER] = data->roles[RT_ROLE_CLUSTER];
    return view;
}

rtree_status rt_estimate_out_of_bag(const rtree_data *data, const rt_ranks *ranks,
                                    const rtree_options *options, double *estimates,
                                    rtree_error *err)
{
    rtree_matrix x = ranks ? rt_feature_view_get_matrix(&ranks->features) : data->x;
    rt_arena arena = {};
    rt_sample sample;
    rtree_forest *forest = nullptr;
    rtree_status status = rt_sample_create(data, options, &arena, &sample, err);
    if (status == RTREE_OK)
        status = rt_train_auxiliary_forest(data, ranks, options, &forest, err);
    if (status == RTREE_OK)
        status = rt_predict_out_of_bag(forest, &x, &sample, options, estimates, err);
    rt_forest_free(forest);
    rt_arena_free(&arena);
    return status;
}

#include "studies/model_data.h"

#include <string.h>

#include "math/elementary.h"
#include "nuisance/nuisance.h"
#include "score/scores.h"

/* Keeps the odds finite if a random forest estimates a probability of 0 or 1. */
static constexpr double MIN_PROBABILITY = 1e-6;

rtree_status rt_model_data_init(rt_summary *summary, int64_t capacity, int64_t extra_count,
                                rt_model_data *data)
{
    if (capacity > RT_MAX_ROWS)
        return rt_set_error(summary->err, RTREE_LIMIT_EXCEEDED,
                            "an auxiliary model needs %" PRId64 " rows, but the maximum is %d",
                            capacity, RT_MAX_ROWS);
    RT_TRY(rt_check_dense_copy(&summary->data->x, capacity, "the study's auxiliary model",
                               summary->err));
    rt_arena *arena = &summary->arena;
    const rtree_schema *source = &summary->data->schema;
    int64_t feature_count = source->feature_count + extra_count;
    *data = (rt_model_data){
        .schema = {feature_count, RT_NEW_ZERO(arena, rt_feature_info, feature_count), {}},
        .x = RT_NEW_ZERO(arena, double, capacity *feature_count),
        .weights = RT_NEW(arena, double, capacity),
        .clusters = RT_NEW(arena, double, capacity)};
    if (arena->failed)
        return rt_set_out_of_memory(summary->err);
    memcpy(data->schema.features, source->features,
           (size_t)source->feature_count * sizeof *source->features);
    return RTREE_OK;
}

void rt_model_data_append_row(rt_model_data *data, const rtree_matrix *x, int64_t row,
                              double weight, int64_t cluster)
{
    int64_t index = data->row_count++;
    rt_matrix_copy_rows(x, row, 1, data->x + index * data->schema.feature_count);
    data->weights[index] = weight;
    data->clusters[index] = (double)cluster;
}

void rt_model_data_append_rows(rt_model_data *data, const rtree_matrix *x, const rt_row_set *rows,
                               int64_t first_cluster)
{
    for (int64_t i = 0; i < rows->row_count; i++)
        rt_model_data_append_row(data, x, rows->row_indices[i], rt_row_set_get_weight(rows, i),
                                 first_cluster + rows->unit_ids[rows->row_indices[i]]);
}

rtree_data rt_model_data_make_view(const rt_model_data *data, const double *outcome)
{
    rtree_data view = {.x = rt_matrix_wrap(data->x, data->row_count, data->schema.feature_count),
                       .schema = data->schema,
                       .duplicates = RT_NO_DUPLICATES};
    view.roles[RT_ROLE_OUTCOME] = (rt_role){outcome, outcome != nullptr};
    view.roles[RT_ROLE_WEIGHT] = (rt_role){data->weights, 1};
    view.roles[RT_ROLE_CLUSTER] = (rt_role){data->clusters, 1};
    return view;
}

void rt_unset_sampling_options(rtree_options *options)
{
    rt_option_unset(options, RT_KEY_EQUALIZE_CLUSTERS);
    rt_option_unset(options, RT_KEY_BLOCK_LENGTH);
}

rtree_options rt_make_model_options(const rt_summary *summary, const char *purpose)
{
    rtree_options options = rt_make_nuisance_options(&summary->options, purpose);
    rt_unset_sampling_options(&options);
    return options;
}

rtree_status rt_estimate_reference_mean(rt_summary *summary, const rt_model_data *data,
                                        const double *labels, const double *outcome,
                                        double *estimates)
{
    rt_arena arena = {};
    double *weights = RT_NEW(&arena, double, data->row_count);
    if (!weights)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < data->row_count; i++)
        weights[i] = labels[i] == 0 ? data->weights[i] : 0;
    rtree_data view = rt_model_data_make_view(data, outcome);
    view.roles[RT_ROLE_WEIGHT].values = weights;
    rtree_options options = rt_make_model_options(summary, "reference mean");
    rtree_status status = rt_estimate_out_of_bag(&view, nullptr, &options, estimates, summary->err);
    rt_arena_free(&arena);
    return status;
}

rtree_status rt_estimate_odds(rt_summary *summary, const rt_model_data *data, const double *labels,
                              double *odds)
{
    rtree_data view = rt_model_data_make_view(data, labels);
    /* The labels are the treatment of a causal score whose outcome model is already given. */
    view.roles[RT_ROLE_TREATMENT] = view.roles[RT_ROLE_OUTCOME_FIT] = view.roles[RT_ROLE_OUTCOME];
    rtree_options options = summary->options;
    rt_unset_sampling_options(&options);
    rt_option_unset(&options, RT_KEY_TREATMENT_COLUMNS);
    rt_option_set_string(&options, RT_KEY_SCORE, "causal");
    options.callbacks[RT_CALLBACK_NUISANCE] = (rt_callback){};
    rt_arena arena = {};
    rtree_data completed;
    rtree_status status = rt_estimate_nuisances(&view, &rt_causal_score, nullptr, &options, &arena,
                                                &completed, summary->err);
    for (int64_t i = 0; status == RTREE_OK && i < data->row_count; i++) {
        double probability = completed.roles[RT_ROLE_TREATMENT_FIT].values[i];
        odds[i] = fmax(probability, MIN_PROBABILITY) / fmax(1 - probability, MIN_PROBABILITY);
    }
    rt_arena_free(&arena);
    return status;
}

rt_estimate rt_add_independent_estimates(rt_estimate first, rt_estimate second)
{
    double variance = rt_square(first.std_error) + rt_square(second.std_error);
    double share = variance > 0 ? rt_square(first.std_error) / variance : 1;
    return (rt_estimate){first.value + second.value, sqrt(variance),
                         1 / (rt_square(share) / first.degrees_of_freedom +
                              rt_square(1 - share) / second.degrees_of_freedom)};
}

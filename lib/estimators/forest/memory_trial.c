#include "estimators/forest/memory_trial.h"

#include "base/memory_meter.h"
#include "nuisance/nuisance.h"
#include "train/projection.h"
#include "train/train.h"

static constexpr int TRIAL_ESTIMATOR_COUNT = 16;

/* Samples one row from each of row_count equal strata, so that an ordered table is covered. */
static const int32_t *sample_rows(int64_t total_row_count, int64_t row_count, rt_arena *arena)
{
    int32_t *rows = RT_NEW(arena, int32_t, row_count);
    rt_random random = rt_random_create_stream(0, "trial rows", row_count);
    for (int64_t i = 0; rows && i < row_count; i++) {
        int64_t first = i * total_row_count / row_count,
                end = (i + 1) * total_row_count / row_count;
        rows[i] = (int32_t)first + rt_random_below(&random, (int32_t)(end - first));
    }
    return rows;
}

static const double *copy_rows(const rtree_matrix *source, const int32_t *rows, int64_t row_count,
                               int64_t row_stride, rt_arena *arena)
{
    double *values = RT_NEW(arena, double, row_count *row_stride);
    for (int64_t i = 0; values && i < row_count; i++)
        rt_matrix_copy_rows(source, rows[i], 1, values + i * row_stride);
    return values;
}

/* Pads the rows of x unless the original is packed, so that the trial makes the same copies. */
static rtree_data subsample_data(const rtree_data *data, int64_t row_count, rt_arena *arena)
{
    int64_t row_stride = data->x.cols + !rt_matrix_get_packed_values(&data->x);
    rtree_data subsample = {.schema = data->schema};
    const int32_t *rows = sample_rows(data->x.rows, row_count, arena);
    if (!rows)
        return subsample;
    subsample.x = rt_matrix_is_sparse(&data->x)
                      ? rt_sparse_select_rows(&data->x, rows, row_count, arena)
                      : (rtree_matrix){copy_rows(&data->x, rows, row_count, row_stride, arena),
                                       row_count,
                                       data->x.cols,
                                       row_stride,
                                       1,
                                       RTREE_FLOAT64};
    for (int id = 0; id < RT_ROLE_COUNT; id++) {
        rtree_matrix role =
            rt_matrix_wrap(data->roles[id].values, data->x.rows, data->roles[id].column_count);
        if (role.values)
            subsample.roles[id] =
                (rt_role){copy_rows(&role, rows, row_count, role.cols, arena), role.cols};
    }
    return subsample;
}

/* An rtree_centring_fn that replaces the caller's, which expects all the rows. */
static int32_t estimate_column_means([[maybe_unused]] void *context, const rtree_matrix *target,
                                     [[maybe_unused]] const rtree_options *options,
                                     double *estimates)
{
    for (int64_t column = 0; column < target->cols; column++) {
        double mean = 0;
        for (int64_t row = 0; row < target->rows; row++)
            mean += rt_matrix_get(target, row, column) / (double)target->rows;
        for (int64_t row = 0; row < target->rows; row++)
            estimates[row * target->cols + column] = mean;
    }
    return 0;
}

static rtree_options make_trial_options(const rt_memory_trial *trial, int64_t row_count)
{
    rt_forest_params params = rt_parse_forest_params(trial->options);
    rtree_options options = rt_options_overlay(trial->options, nullptr);
    if (params.nuisance_callback.function)
        options.callbacks[RT_CALLBACK_NUISANCE].function =
            (typeof(params.nuisance_callback.function))estimate_column_means;
    rt_option_set_int(&options, RT_KEY_THREADS, 1);
    if (params.tune)
        rt_option_set_int(&options, RT_KEY_STAGES, 1);
    rt_option_unset(&options, RT_KEY_TUNE);
    rt_unset_estimator_range(&options);
    rt_option_set_int(&options, RT_KEY_TREE_COUNT, TRIAL_ESTIMATOR_COUNT);
    rt_option_set_double(&options, RT_KEY_MIN_FIRST_STAGE, 0);
    if (params.block_length > 0)
        rt_option_set_int(&options, RT_KEY_BLOCK_LENGTH,
                          rt_max(1, params.block_length * row_count / trial->data->x.rows));
    return options;
}

static rt_phase_memory end_phase(rt_memory_meter *meter)
{
    rt_phase_memory peak = {(double)meter->peak.linear, (double)meter->peak.projected,
                            (double)meter->unprojected_peak};
    rt_reset_memory_peaks(meter);
    return peak;
}

static void record_nuisance_phase(rt_memory_meter *meter, rt_memory_profile *profile)
{
    profile->nuisance_peak = end_phase(meter);
    profile->nuisance_worker_bytes = (double)meter->worker_bytes;
    profile->nuisance_task_count = meter->task_count;
}

static void measure_forest(const rtree_forest *forest, rt_memory_profile *profile)
{
    int64_t estimator_count = rt_forest_count_estimators(forest),
            tree_count = estimator_count * forest->trees_per_estimator;
    double split_count = 0, tree_bytes = rt_count_forest_tree_bytes(forest);
    for (int64_t i = 0; i < tree_count; i++)
        split_count += forest->trees[i].structure.split_count;
    profile->worker_bytes = (double)forest->usage.worker;
    profile->metadata_bytes = (double)forest->arena.bytes - tree_bytes;
    profile->estimator_bytes = tree_bytes / (double)estimator_count;
    profile->mean_leaf_count = split_count / (double)tree_count + 1;
    if (forest->leaf_width == 0)
        profile->row_list_bytes =
            4.0 * forest->trees[0].leaf_offsets[forest->trees[0].structure.split_count + 1];
    profile->estimator_count = rt_parse_forest_params(forest->options).estimator_count;
    profile->output_count = forest->score.output_count;
    profile->group_size = forest->sampling.group_size;
    profile->is_boosted = forest->kind == RT_ENSEMBLE_BOOSTED;
}

[[nodiscard]] static rtree_status run_phases(rt_train_context *context,
                                             const rtree_options *options, rt_memory_meter *meter,
                                             rt_memory_profile *profile, rtree_error *err)
{
    RT_TRY(rt_estimate_nuisances(context->input, context->score_type, context->ranks,
                                 &context->options, &context->scratch, &context->data, err));
    record_nuisance_phase(meter, profile);
    rt_boosting_setup setup;
    RT_TRY(rt_select_training_params(context, &setup, err));
    profile->selection_peak = end_phase(meter);
    profile->tables =
        (rt_phase_memory){.linear = (double)(meter->live.linear - context->forest->arena.bytes),
                          .projected = (double)meter->live.projected};
    RT_TRY(rt_run_trainer(context, &setup, err));
    measure_forest(context->forest, profile);
    if (profile->is_boosted) {
        rt_forest_projection full = rt_project_boosted_forest(context->forest, &setup, options);
        profile->estimator_bytes = full.estimator_bytes;
        profile->estimator_count = full.estimator_count;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status run_forest_trial(const rtree_data *data,
                                                   const rtree_options *options,
                                                   rt_memory_meter *meter,
                                                   rt_memory_profile *profile, rtree_error *err)
{
    rt_train_context context;
    rtree_forest *forest = nullptr;
    rtree_status status = rt_train_context_init(&context, data, nullptr, options, err);
    if (status == RTREE_OK)
        status = run_phases(&context, options, meter, profile, err);
    status = rt_train_context_finish(&context, status, &forest, err);
    rtree_forest_free(forest);
    return status;
}

rtree_status rt_run_memory_trial(const rt_memory_trial *trial, int64_t row_count,
                                 rt_memory_profile *profile, rtree_error *err)
{
    const rtree_data *data = trial->data;
    rt_arena arena = {};
    rtree_data subsample =
        row_count < data->x.rows ? subsample_data(data, row_count, &arena) : *data;
    rtree_options options = make_trial_options(trial, row_count);
    rt_memory_meter meter = {.row_ratio = (double)data->x.rows / (double)rt_max(row_count, 1),
                             .is_linear_only = trial->is_linear_only};
    *profile = (rt_memory_profile){.row_count = row_count};
    rt_set_memory_meter(&meter);
    rtree_status status = arena.failed ? rt_set_out_of_memory(err) : RTREE_OK;
    if (status == RTREE_OK && trial->trains_forest) {
        status = run_forest_trial(&subsample, &options, &meter, profile, err);
    } else if (status == RTREE_OK) {
        rtree_data completed;
        status = rt_estimate_nuisances(&subsample, trial->type, nullptr, &options, &arena,
                                       &completed, err);
        record_nuisance_phase(&meter, profile);
    }
    rt_set_memory_meter(nullptr);
    rt_arena_free(&arena);
    return status;
}

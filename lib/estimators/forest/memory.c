/* Two trial fits on subsamples measure the peak of each phase, which is then extrapolated to all
 * rows. */
#include "estimators/forest/memory.h"

#include "base/parallel.h"
#include "boost/early_stopping.h"
#include "data/nonzeros.h"
#include "estimators/forest/memory_trial.h"
#include "estimators/forest/sharding.h"
#include "math/elementary.h"
#include "score/scores.h"
#include "train/driver.h"
#include "train/tuning.h"

static constexpr int TRIAL_CELL_COUNT = 1 << 19;
static constexpr int MIN_TRIAL_ROWS = 200;
static constexpr int MAX_TRIAL_ROWS = 8192;
static constexpr int TREE_OVERHEAD = 176; /* its record, and the headers of its allocations */

/* Extrapolates linearly from two trials, with growth between constant and proportional. */
static double extrapolate_bytes(double small, double large, double ratio)
{
    return large + fmin(fmax(2 * (large - small), 0), large) * (ratio - 1);
}

/* Tied feature values, or a limit on tree size, make trees grow more slowly than the rows. */
static double extrapolate_tree_bytes(const rt_memory_profile *small, const rt_memory_profile *large,
                                     double ratio)
{
    double power = rt_log2(large->mean_leaf_count / small->mean_leaf_count);
    double growth = rt_pow(ratio, power > 0.8 ? 1 : fmax(power, 0));
    return (large->estimator_bytes - TREE_OVERHEAD) * growth +
           large->row_list_bytes * (ratio - growth) + TREE_OVERHEAD;
}

static rt_memory_profile extrapolate_profile(const rt_memory_profile *small,
                                             const rt_memory_profile *large, int64_t row_count)
{
    double ratio = (double)row_count / (double)large->row_count;
    rt_memory_profile full = *large;
    full.row_count = row_count;
#define EXTRAPOLATE(field) full.field = extrapolate_bytes(small->field, large->field, ratio)
    EXTRAPOLATE(nuisance_peak.linear);
    EXTRAPOLATE(nuisance_peak.unprojected);
    EXTRAPOLATE(nuisance_worker_bytes);
    EXTRAPOLATE(selection_peak.linear);
    EXTRAPOLATE(selection_peak.unprojected);
    EXTRAPOLATE(tables.linear);
    EXTRAPOLATE(worker_bytes);
    EXTRAPOLATE(metadata_bytes);
#undef EXTRAPOLATE
    if (!large->is_boosted && large->estimator_count > 0)
        full.estimator_bytes = extrapolate_tree_bytes(small, large, ratio);
    return full;
}

/* A subsample may lack something that the data has, such as a rare arm. A failing trial is
 * therefore doubled, up to the whole data. */
[[nodiscard]] static rtree_status estimate_profile(const rt_memory_trial *trial,
                                                   rt_memory_profile *full, rtree_error *err)
{
    const rtree_data *data = trial->data;
    rt_memory_trial small_trial = *trial;
    small_trial.is_linear_only = true;
    int64_t total_row_count = data->x.rows;
    int64_t row_count = rt_min(
        total_row_count / 6, rt_min(MAX_TRIAL_ROWS, rt_max(1024, TRIAL_CELL_COUNT / data->x.cols)));
    for (row_count -= row_count % 2; row_count >= MIN_TRIAL_ROWS && row_count < total_row_count;
         row_count *= 2) {
        rt_memory_profile small, large;
        rtree_status status = rt_run_memory_trial(&small_trial, row_count / 2, &small, err);
        if (status == RTREE_OK)
            status = rt_run_memory_trial(trial, row_count, &large, err);
        if (status == RTREE_OK)
            *full = extrapolate_profile(&small, &large, total_row_count);
        if (status != RTREE_INVALID_DATA && status != RTREE_INVALID_OPTION)
            return status;
    }
    return rt_run_memory_trial(trial, total_row_count, full, err);
}

[[nodiscard]] static rtree_status count_estimators_to_train(rt_forest_params params,
                                                            const rt_memory_profile *full,
                                                            int64_t *estimator_count,
                                                            rtree_error *err)
{
    params.estimator_count = full->estimator_count;
    int64_t size = full->group_size, first = 0, groups = 0;
    RT_TRY(params.is_sharded ? rt_get_shard_range(&params, size, &first, &groups, err)
                             : rt_get_group_range(&params, size, &first, &groups, err));
    *estimator_count = groups * size;
    return RTREE_OK;
}

static int count_workers(const rtree_options *options, int64_t task_count, int64_t row_count)
{
    return rt_choose_worker_count(rt_get_execution(options), task_count,
                                  20 * (double)row_count * (double)task_count);
}

static double sum_phase_bytes(rt_phase_memory phase)
{
    return fmax(phase.linear + phase.projected, phase.unprojected);
}

static double get_linear_peak(rt_phase_memory phase)
{
    return fmax(phase.linear, phase.unprojected);
}

static double compute_nuisance_peak(const rt_memory_profile *full, const rtree_options *options)
{
    return sum_phase_bytes(full->nuisance_peak) +
           full->nuisance_worker_bytes *
               (count_workers(options, full->nuisance_task_count, full->row_count) - 1);
}

/* The peak of parameter selection, training and the out-of-bag prediction. */
[[nodiscard]] static rtree_status estimate_training_peak(const rt_memory_trial *trial,
                                                         const rt_memory_profile *full,
                                                         double *peak, rtree_error *err)
{
    rt_forest_params params = rt_parse_forest_params(trial->options);
    int64_t estimator_count = 0;
    RT_TRY(count_estimators_to_train(params, full, &estimator_count, err));
    double row_count = (double)full->row_count, cell_count = row_count * (double)full->output_count;
    double workspace_bytes =
        full->worker_bytes * count_workers(trial->options, estimator_count, full->row_count);
    double query_bytes =
        trial->type->centred_role_count > 0
            ? row_count / 8 * (double)estimator_count / (double)full->group_size + 12 * cell_count
            : 0;
    double max_bytes =
        (double)estimator_count * full->estimator_bytes + fmax(workspace_bytes, query_bytes);
    if (params.tune)
        max_bytes = fmax(max_bytes, RT_TUNING_TREE_COUNT * full->estimator_bytes +
                                        16 * (cell_count + row_count) + workspace_bytes);
    /* The trial's peak has the workspace of one thread: early stopping's, or a column sort's. */
    double thread_bytes = full->is_boosted ? full->worker_bytes : 32 * row_count;
    int64_t task_count =
        full->is_boosted ? rt_count_lockstep_boosters((int64_t)cell_count) : trial->data->x.cols;
    double selection_bytes =
        (full->is_boosted
             ? sum_phase_bytes(full->selection_peak)
             : fmax(get_linear_peak(full->selection_peak), get_linear_peak(full->nuisance_peak))) +
        thread_bytes * (count_workers(trial->options, task_count, full->row_count) - 1);
    *peak = fmax(selection_bytes, sum_phase_bytes(full->tables) + full->metadata_bytes + max_bytes);
    return RTREE_OK;
}

rtree_status rt_estimate_nuisance_memory(const rtree_data *data, const rtree_options *options,
                                         const rt_score_type *type, double *peak, rtree_error *err)
{
    *peak = 0;
    if (type->centred_role_count == 0 && type != &rt_huber_score)
        return RTREE_OK;
    rt_memory_profile full = {};
    RT_TRY(estimate_profile(&(rt_memory_trial){.data = data, .options = options, .type = type},
                            &full, err));
    *peak = compute_nuisance_peak(&full, options);
    rt_clear_message(err);
    return RTREE_OK;
}

rtree_status rtree_forest_fit_memory(const rtree_data *data, const rtree_options *options,
                                     int64_t *bytes, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(bytes);
    *bytes = 0;
    RT_REQUIRE(data);
    rt_memory_trial trial = {.data = data, .options = options, .trains_forest = true};
    rt_memory_profile full = {};
    double training_peak = 0;
    RT_TRY(rt_score_find_type(options, &trial.type, err));
    RT_TRY(estimate_profile(&trial, &full, err));
    RT_TRY(estimate_training_peak(&trial, &full, &training_peak, err));
    *bytes = (int64_t)fmin(fmax(training_peak, compute_nuisance_peak(&full, options)), 0x1p62);
    rt_clear_message(err);
    return RTREE_OK;
}

rtree_status rt_check_forest_memory(const rtree_data *data, const rtree_options *options,
                                    rtree_error *err)
{
    int64_t max_memory = rt_parse_forest_params(options).max_memory, bytes = 0;
    rt_limit_call_memory(max_memory);
    if (max_memory == 0)
        return RTREE_OK;
    /* No trial is needed if the ranks or the bins alone exceed max_memory. */
    int64_t min_bin_bytes = data->x.cols < RT_MIN_SPARSE_COLUMN_COUNT; /* sparse bins take less */
    bytes = (rt_parse_forest_params(options).round_count == 1 ? 12 : min_bin_bytes) * data->x.rows *
            data->x.cols;
    if (bytes <= max_memory)
        RT_TRY(rtree_forest_fit_memory(data, options, &bytes, err));
    return bytes <= max_memory ? RTREE_OK
                               : rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                                              "the fit needs about %" PRId64
                                              " bytes or more, but max_memory is %" PRId64,
                                              bytes, max_memory);
}

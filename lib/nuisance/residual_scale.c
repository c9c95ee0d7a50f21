/* The pilot is a sum of small random forests. Each fits the median of the residuals of the previous
 * ones, so outliers do not affect it. */
#include "nuisance/residual_scale.h"

#include "math/random.h"
#include "nuisance/auxiliary.h"
#include "score/scores.h"

/* The row limit bounds the cost, and gives the scale a standard error of 2%. */
static constexpr int MAX_PILOT_ROWS = 4096;
static constexpr int MIN_PILOT_UNITS = 20;
static constexpr int PILOT_TREE_COUNT = 32;
static constexpr int MAX_PILOT_ROUNDS = 6;
static constexpr int PILOT_MIN_LEAF = 5;
/* The pilot stops after a round that leaves more than this fraction of the scale. */
static constexpr double STOPPING_RATIO = 0.95;

static rt_role gather_role(rt_role role, const int32_t *rows, int64_t row_count, rt_arena *arena)
{
    double *values = role.values ? RT_NEW(arena, double, row_count) : nullptr;
    for (int64_t i = 0; values && i < row_count; i++)
        values[i] = role.values[rows[i]];
    return (rt_role){values, role.column_count};
}

/* Returns a view of at most MAX_PILOT_ROWS rows of positive weight, one from each stratum of the
 * row order. The caller checks `arena` for failure. */
static rtree_data create_pilot_data(const rtree_data *data, const rt_sample *sample,
                                    rt_arena *arena)
{
    int64_t active_count = sample->active_row_count, feature_count = data->x.cols;
    int64_t row_count = rt_min(active_count, MAX_PILOT_ROWS);
    int32_t *rows = RT_NEW(arena, int32_t, row_count);
    double *x = RT_NEW(arena, double, row_count *feature_count);
    rtree_data pilot = {.x = rt_matrix_wrap(x, row_count, feature_count), .schema = data->schema};
    if (arena->failed)
        return pilot;
    rt_random random = rt_random_create_stream(0, "residual scale rows", 0);
    for (int64_t i = 0; i < row_count; i++) {
        int64_t first = i * active_count / row_count, end = (i + 1) * active_count / row_count;
        rows[i] = sample->unit_rows[first + rt_random_below(&random, (int32_t)(end - first))];
        rt_matrix_copy_rows(&data->x, rows[i], 1, x + i * feature_count);
    }
    static constexpr rt_role_id ROLES[] = {RT_ROLE_OUTCOME, RT_ROLE_WEIGHT, RT_ROLE_CLUSTER};
    for (size_t i = 0; i < sizeof ROLES / sizeof *ROLES; i++)
        pilot.roles[ROLES[i]] = gather_role(data->roles[ROLES[i]], rows, row_count, arena);
    return pilot;
}

/* The options of the model do not enter, so models that differ in them have the same loss. */
static rtree_options make_pilot_options(const rtree_options *options, int64_t feature_count)
{
    static const double median_level = 0.5;
    rtree_options pilot_options =
        rt_make_random_forest_nuisance_options(options, "", "quantile", PILOT_MIN_LEAF);
    rt_option_set_doubles(&pilot_options, RT_KEY_QUANTILES, &median_level, 1);
    rt_option_set_int(&pilot_options, RT_KEY_TREES, PILOT_TREE_COUNT);
    rt_option_set_int(&pilot_options, RT_KEY_HONESTY, 0);
    rt_option_set_double(&pilot_options, RT_KEY_MTRY, (double)rt_min(feature_count, 100));
    rt_option_unset(&pilot_options, RT_KEY_SAMPLE_FRACTION);
    return pilot_options;
}

/* `residuals` holds the centred outcomes of `pilot`, in a score of one column. */
[[nodiscard]] static rtree_status run_pilot_rounds(rtree_data *pilot, rtree_options *options,
                                                   const rt_score *residuals, rt_arena *arena,
                                                   double *scale, rtree_error *err)
{
    int64_t row_count = residuals->row_count;
    double *values = RT_NEW_COPY(arena, double, residuals->values, row_count);
    double *estimates = RT_NEW(arena, double, row_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    rt_ranks ranks;
    RT_TRY(rt_ranks_create(pilot, options, arena, &ranks, err));
    pilot->roles[RT_ROLE_OUTCOME].values = values;
    *scale = rt_compute_robust_scale(values, residuals->weight, row_count, arena);
    for (int round = 0; round < MAX_PILOT_ROUNDS && *scale > 0 && !arena->failed; round++) {
        double previous_scale = *scale;
        rt_option_set_int(options, RT_KEY_SEED, round);
        RT_TRY(rt_estimate_out_of_bag(pilot, &ranks, options, estimates, err));
        for (int64_t row = 0; row < row_count; row++)
            values[row] -= estimates[row];
        *scale = fmin(*scale, rt_compute_robust_scale(values, residuals->weight, row_count, arena));
        if (*scale > STOPPING_RATIO * previous_scale)
            break;
    }
    return arena->failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

[[nodiscard]] static rtree_status fit_pilot(const rtree_data *data, const rtree_options *options,
                                            rt_arena *arena, double *scale, rtree_error *err)
{
    rt_sample sample;
    RT_TRY(rt_sample_create(data, options, arena, &sample, err));
    rt_score residuals = {
        .type = &rt_huber_score, .row_count = data->x.rows, .weight = sample.weight};
    RT_TRY(rt_score_require_role(&residuals, data, RT_ROLE_OUTCOME, 1, err));
    RT_TRY(rt_data_check_features(data, err));
    RT_TRY(rt_check_dense_copy(&data->x, rt_min(sample.active_row_count, MAX_PILOT_ROWS),
                               "the pilot fit of the huber score", err));
    rtree_data pilot = create_pilot_data(data, &sample, arena);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    rtree_options pilot_options = make_pilot_options(options, data->x.cols);
    RT_TRY(rt_sample_create(&pilot, &pilot_options, arena, &sample, err));
    if (sample.unit_count < MIN_PILOT_UNITS)
        return RTREE_OK;
    residuals.row_count = pilot.x.rows;
    residuals.weight = sample.weight;
    double *constants = nullptr;
    RT_TRY(rt_score_read_centred_outcome(&residuals, &pilot, arena, &constants, err));
    return run_pilot_rounds(&pilot, &pilot_options, &residuals, arena, scale, err);
}

rtree_status rt_estimate_residual_scale(const rtree_data *data, const rtree_options *options,
                                        double *scale, rtree_error *err)
{
    rt_arena arena = {};
    *scale = 0;
    rtree_status status = fit_pilot(data, options, &arena, scale, err);
    rt_arena_free(&arena);
    return status;
}

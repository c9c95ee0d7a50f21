/* Results for each training row: its out-of-bag error, and its use by a base estimator. */
#include <string.h>

#include "forest/forest.h"

[[nodiscard]] static rtree_status check_squared_error_score(const rt_score *score, rtree_error *err)
{
    const char *name = score->type->name;
    if (score->output_count == 1 && (strcmp(name, "mean") == 0 || strcmp(name, "causal") == 0))
        return RTREE_OK;
    return rt_set_error(err, RTREE_UNSUPPORTED,
                        "out-of-bag errors require score=mean or score=causal with 1 output, got "
                        "score=%s with %" PRId64,
                        name, score->output_count);
}

rtree_status rtree_forest_compute_oob_errors(const rtree_forest *forest, const rtree_data *data,
                                             const rtree_options *options, double *estimates,
                                             double *debiased_errors, double *excess_errors,
                                             int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(forest);
    RT_REQUIRE(debiased_errors);
    RT_REQUIRE(excess_errors);
    RT_TRY(check_squared_error_score(&forest->score, err));
    RT_TRY(rtree_forest_predict_oob_detailed(forest, data, options, estimates, nullptr,
                                             excess_errors, nullptr, capacity, err));
    const double *outcome_fit = rt_forest_get_nuisance(forest, RT_ROLE_OUTCOME_FIT).values,
                 *treatment_fit = rt_forest_get_nuisance(forest, RT_ROLE_TREATMENT_FIT).values;
    for (int64_t row = 0; row < data->x.rows; row++) {
        double outcome = data->roles[RT_ROLE_OUTCOME].values[row], regressor = 1;
        if (treatment_fit) {
            outcome -= outcome_fit[row];
            regressor = data->roles[RT_ROLE_TREATMENT].values[row] - treatment_fit[row];
        }
        double residual = outcome - regressor * estimates[row],
               excess = regressor * excess_errors[row];
        excess_errors[row] = excess * excess;
        debiased_errors[row] = residual * residual - excess_errors[row];
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status write_row_usage(const rtree_forest *forest,
                                                  const rtree_data *data, int64_t index,
                                                  rtree_row_usage *usages, int64_t capacity,
                                                  rt_arena *arena, rtree_error *err)
{
    rt_sample sample;
    RT_TRY(rt_forest_get_training_sample(forest, data, arena, &sample, err));
    RT_TRY(rt_check_capacity(sample.row_count, 1, capacity, err));
    rt_draw draw = rt_draw_create(&forest->sampling, &sample, arena);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    rt_draw_subsample(&forest->sampling, &sample, nullptr,
                      rt_forest_get_estimator_number(forest, index), &draw);
    bool is_honest = forest->kind == RT_ENSEMBLE_RANDOM_FOREST && forest->sampling.honest;
    for (int64_t row = 0; row < sample.row_count; row++)
        usages[row] = RTREE_ROW_UNUSED;
    for (int64_t i = 0; i < sample.active_row_count; i++) {
        int32_t row = sample.unit_rows[i], unit = sample.unit_of_row[row];
        if (!rt_bitset_contains(draw.subsample_set, unit))
            continue;
        usages[row] = !is_honest ? RTREE_ROW_SPLITTING | RTREE_ROW_ESTIMATION
                      : rt_bitset_contains(draw.estimation_set, unit) ? RTREE_ROW_ESTIMATION
                                                                      : RTREE_ROW_SPLITTING;
    }
    return RTREE_OK;
}

rtree_status rtree_forest_get_row_usage(const rtree_forest *forest, const rtree_data *data,
                                        int64_t index, rtree_row_usage *usages, int64_t capacity,
                                        rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(forest);
    RT_REQUIRE(usages);
    int64_t estimator_count = rt_forest_count_estimators(forest);
    if (index < 0 || index >= estimator_count)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "index is %" PRId64 ", but must be from 0 to %" PRId64, index,
                            estimator_count - 1);
    rt_arena arena = {};
    rtree_status status = write_row_usage(forest, data, index, usages, capacity, &arena, err);
    rt_arena_free(&arena);
    return status;
}

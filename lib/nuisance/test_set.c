#include "nuisance/test_set.h"

#include "nuisance/nuisance.h"
#include "options/evaluation_params.h"
#include "score/scores.h"

[[nodiscard]] static rtree_status read_roles(rt_test_set *test, const rt_score *score,
                                             const rtree_options *fit_options,
                                             const rtree_options *call_options,
                                             const rtree_options *test_options, rtree_error *err)
{
    const rt_score_type *type = score->type;
    if (!type->compute_test_loss)
        return rt_set_error(err, RTREE_UNSUPPORTED, "score=%s has no loss", type->name);
    RT_TRY(rt_score_create_query_view(score, fit_options, call_options, &test->arena, &test->score,
                                      err));
    rtree_data input = test->rows.data;
    RT_TRY(rt_estimate_nuisances(&input, type->centred_role_count ? type : &rt_mean_score, nullptr,
                                 test_options, &test->arena, &test->rows.data, err));
    if (type->read_test_rows)
        return type->read_test_rows(&test->score, &test->rows, &test->arena, err);
    return rt_test_rows_require_role(&test->rows, RT_ROLE_OUTCOME, score->outcome_count, err);
}

rtree_status rt_test_set_init(rt_test_set *test, const rt_score *score, const rtree_schema *schema,
                              const rtree_options *fit_options, const rtree_data *data,
                              const rtree_options *call_options, rtree_error *err)
{
    RT_REQUIRE(data);
    RT_TRY(rt_matrix_check_query(&data->x, schema->feature_count, err));
    rtree_options test_options = rt_make_test_set_options(fit_options, call_options);
    rt_sample sample;
    RT_TRY(rt_sample_create(data, &test_options, &test->arena, &sample, err));
    test->rows.data = *data;
    test->rows.score = (rt_score){.type = score ? score->type : nullptr, .row_count = data->x.rows};
    test->rows.score.weight = sample.weight;
    if (score)
        RT_TRY(read_roles(test, score, fit_options, call_options, &test_options, err));
    test->capacity = data->x.rows * (score ? test->score.output_count : 1);
    test->estimates = RT_NEW(&test->arena, double, test->capacity);
    return test->estimates ? RTREE_OK : rt_set_out_of_memory(err);
}

static double compute_row_loss(const rt_test_set *test, int64_t row)
{
    const rt_score *score = &test->score;
    if (!score->type)
        return -test->estimates[row];
    const double *theta = test->estimates + row * score->output_count;
    for (int64_t k = 0; k < score->output_count; k++)
        if (isnan(theta[k]))
            return NAN;
    return score->type->compute_test_loss(score, &test->rows, row, theta);
}

rtree_status rt_test_set_finish(rt_test_set *test, rtree_status status, double *loss)
{
    double loss_sum = 0, weight_sum = 0;
    for (int64_t row = 0; status == RTREE_OK && row < test->rows.score.row_count; row++) {
        double weight = rt_get_weight(test->rows.score.weight, row);
        loss_sum += weight > 0 ? weight * compute_row_loss(test, row) : 0;
        weight_sum += weight;
    }
    if (status == RTREE_OK)
        *loss = loss_sum / weight_sum;
    rt_arena_free(&test->arena);
    return status;
}

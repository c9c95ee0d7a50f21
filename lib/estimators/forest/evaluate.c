/* A forest's confidence intervals, and its loss on test data. */
#include "forest/forest.h"
#include "math/elementary.h"
#include "nuisance/test_set.h"
#include "options/evaluation_params.h"
#include "score/interval.h"

/* A boosted forest's variance is that between its groups. A random forest subtracts a variance
 * within them, which with honest trees is at least as large as the difference. Satterthwaite's
 * formula then divides the degrees of freedom by 2^2 + 1^2. The truncation of that difference at 0
 * leaves it about 4. */
static double compute_degrees_of_freedom(const rtree_forest *forest)
{
    double count = (double)forest->group_count - 1;
    if (forest->kind == RT_ENSEMBLE_RANDOM_FOREST)
        count = fmax(count / 5, fmin(count, 4));
    return fmin(count, (double)forest->sampling.unit_count - 1);
}

static rt_interval_params make_interval_params(const rtree_forest *forest, double confidence)
{
    double unit_count = (double)forest->sampling.unit_count;
    /* Leaves of moments do not record how many rows have weight at a point. n^(2/3) is the order of
     * the cell size that minimises the error of a local constant in one feature. A boosted forest
     * pools all the rows. */
    double sample_size =
        forest->kind == RT_ENSEMBLE_BOOSTED ? unit_count : rt_square(rt_cbrt(unit_count));
    return rt_make_interval_params(confidence, compute_degrees_of_freedom(forest), sample_size);
}

/* On entry `lower` holds the estimates of row_count rows, and `upper` their standard errors. */
[[nodiscard]] static rtree_status convert_to_intervals(const rtree_forest *forest,
                                                       const rtree_options *options,
                                                       int64_t row_count, double *lower,
                                                       double *upper, rtree_error *err)
{
    rt_interval_params params = make_interval_params(
        forest, rt_parse_interval_options(forest->options, options).confidence);
    rt_arena arena = {};
    rt_score score;
    rtree_status status =
        rt_score_create_query_view(&forest->score, forest->options, options, &arena, &score, err);
    for (int64_t row = 0; status == RTREE_OK && row < row_count; row++)
        rt_score_convert_to_intervals(&score, params, lower + row * score.output_count,
                                      upper + row * score.output_count);
    rt_arena_free(&arena);
    return status;
}

rtree_status rtree_forest_predict_interval(const rtree_forest *forest, const rtree_matrix *x,
                                           const rtree_options *options, double *lower,
                                           double *upper, int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(forest);
    RT_TRY(rt_check_interval_buffers(x, lower, upper, err));
    RT_TRY(rtree_forest_predict(forest, x, options, lower, upper, capacity, err));
    return convert_to_intervals(forest, options, x->rows, lower, upper, err);
}

rtree_status rtree_forest_predict_oob_interval(const rtree_forest *forest, const rtree_data *data,
                                               const rtree_options *options, double *lower,
                                               double *upper, int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(data);
    RT_TRY(rt_check_interval_buffers(&data->x, lower, upper, err));
    RT_TRY(rtree_forest_predict_oob(forest, data, options, lower, upper, capacity, err));
    return convert_to_intervals(forest, options, data->x.rows, lower, upper, err);
}

rtree_status rtree_forest_compute_loss(const rtree_forest *forest, const rtree_data *data,
                                       const rtree_options *options, double *loss, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(forest);
    RT_REQUIRE(loss);
    rt_test_set test = {};
    rtree_status status = rt_test_set_init(&test, &forest->score, &forest->schema, forest->options,
                                           data, options, err);
    if (status == RTREE_OK)
        status = rtree_forest_predict(forest, &data->x, options, test.estimates, nullptr,
                                      test.capacity, err);
    return rt_test_set_finish(&test, status, loss);
}

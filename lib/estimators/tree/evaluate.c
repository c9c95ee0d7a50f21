/* A tree's confidence intervals at query points, and its loss on test data. */
#include "estimators/tree/tree.h"
#include "nuisance/test_set.h"
#include "options/evaluation_params.h"

/* `lower` and `upper` hold the estimates and standard errors at `x`. */
[[nodiscard]] static rtree_status
convert_to_intervals(const rtree_tree *tree, const rtree_matrix *x, const rtree_options *options,
                     double *lower, double *upper, rt_arena *arena, rtree_error *err)
{
    rt_score score = tree->score;
    if (rt_tree_needs_reestimation(tree, options))
        RT_TRY(
            rt_score_create_query_view(&tree->score, tree->options, options, arena, &score, err));
    int32_t *leaves = RT_NEW(arena, int32_t, x->rows);
    rt_interval_params *leaf_params =
        RT_NEW_ZERO(arena, rt_interval_params, rtree_tree_leaves(tree));
    if (arena->failed)
        return rt_set_out_of_memory(err);
    rtree_error apply_error; /* keeps the prediction's warning in `err` */
    rtree_status status = rtree_tree_apply(tree, x, options, leaves, x->rows, &apply_error);
    if (status != RTREE_OK)
        return rt_set_error(err, status, "%s", apply_error.message);
    double confidence = rt_parse_interval_options(tree->options, options).confidence;
    for (int64_t row = 0; row < x->rows; row++) {
        rt_interval_params *params = &leaf_params[leaves[row]];
        if (params->critical_value == 0)
            *params = rt_make_leaf_interval_params(tree, leaves[row], confidence);
        rt_score_convert_to_intervals(&score, *params, lower + row * score.output_count,
                                      upper + row * score.output_count);
    }
    return RTREE_OK;
}

rtree_status rtree_tree_predict_interval(const rtree_tree *tree, const rtree_matrix *x,
                                         const rtree_options *options, double *lower, double *upper,
                                         int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    RT_TRY(rt_check_interval_buffers(x, lower, upper, err));
    RT_TRY(rt_tree_require_unshrunk(tree, err));
    RT_TRY(rtree_tree_predict(tree, x, options, lower, upper, capacity, err));
    rt_arena arena = {};
    rtree_status status = convert_to_intervals(tree, x, options, lower, upper, &arena, err);
    rt_arena_free(&arena);
    return status;
}

rtree_status rtree_tree_compute_loss(const rtree_tree *tree, const rtree_data *data,
                                     const rtree_options *options, double *loss, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    RT_REQUIRE(loss);
    rt_test_set test = {};
    rtree_status status =
        rt_test_set_init(&test, &tree->score, &tree->schema, tree->options, data, options, err);
    if (status == RTREE_OK)
        status = rtree_tree_predict(tree, &data->x, options, test.estimates, nullptr, test.capacity,
                                    err);
    return rt_test_set_finish(&test, status, loss);
}

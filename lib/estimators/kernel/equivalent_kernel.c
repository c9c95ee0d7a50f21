/* The equivalent kernel of a forest: the bandwidths whose weights are closest to the forest's. */
#include "base/table.h"
#include "estimators/kernel/kernel.h"
#include "forest/forest.h"

static constexpr int FIXED_COLUMN_COUNT = 3;

typedef struct match_context {
    rt_arena arena;
    rt_kernel_params params; /* parsed from the options of the call alone */
    rtree_kernel *kernel;    /* on the forest's rows, with a placeholder bandwidth */
    rtree_weights *weights;
    rt_feature_spread spread;
    double *forest_weights; /* worker_count x row_count; all 0 between query points */
    /* The output: the rows of `table` for `shape_index`, or `estimates` and `std_errors`. */
    rtree_table *table;
    int64_t shape_count, shape_index;
    double *estimates, *std_errors;
} match_context;

/* The comparison of forest and kernel weights at one query point. */
typedef struct point_match {
    const rt_query_point *visit;
    double *forest_weights, sum_of_squares; /* of the forest's weights */
    double relative_squared_error, bandwidth[RT_KERNEL_MAX_FEATURES];
    double max_difference;
} point_match;

[[nodiscard]] static rtree_status compute_match_loss(void *context, const double *bandwidth,
                                                     double *loss, bool *at_lower_limit)
{
    const point_match *match = context;
    rt_local_workspace *local = match->visit->local;
    const rt_window_rows *row_list = &local->row_list;
    local->row_list.row_count = 0;
    if (rt_window_set_centre(&local->window, match->visit->point, bandwidth, RT_NO_POSITION)) {
        rt_window_collect_spans(&local->window, RT_TRUNCATION_DEFAULT, false);
        RT_TRY(rt_local_list_rows(local));
    }
    double sum_of_squares = 0, product = 0;
    for (int64_t i = 0; i < row_list->row_count; i++) {
        sum_of_squares += row_list->alpha[i] * row_list->alpha[i];
        product += row_list->alpha[i] * match->forest_weights[row_list->row[i]];
    }
    *loss = row_list->row_count > 0
                ? fmax(0, 1 + (sum_of_squares - 2 * product) / match->sum_of_squares)
                : INFINITY;
    *at_lower_limit = row_list->row_count == 0 || sum_of_squares > 4 * match->sum_of_squares;
    return RTREE_OK;
}

/* Finds the bandwidths that minimise `relative_squared_error`, which is NaN where the forest has no
 * weights. */
[[nodiscard]] static rtree_status match_point(const rt_kernel_query *query,
                                              const rt_query_point *visit, point_match *match)
{
    const match_context *matcher = query->context;
    const int64_t *offsets = rtree_weights_offsets(matcher->weights) + visit->row;
    const int32_t *row_indices = rtree_weights_indices(matcher->weights);
    const double *alpha = rtree_weights_values(matcher->weights);
    *match =
        (point_match){visit, matcher->forest_weights + visit->worker * matcher->kernel->row_count,
                      .relative_squared_error = NAN};
    if (visit->has_missing_feature || offsets[0] == offsets[1])
        return RTREE_OK;
    for (int64_t k = offsets[0]; k < offsets[1]; k++) {
        match->forest_weights[row_indices[k]] = alpha[k];
        match->sum_of_squares += alpha[k] * alpha[k];
    }
    for (int64_t j = 0; j < query->x->cols; j++)
        match->bandwidth[j] = 2 * query->smoother.shape->width * matcher->spread.scale[j];
    rt_bandwidth_search search = {compute_match_loss, match, query->smoother.points, 0.01};
    bool at_lower_limit = false;
    RT_TRY(rt_scan_bandwidths(&search, match->bandwidth));
    RT_TRY(rt_refine_bandwidths(&search, match->bandwidth));
    RT_TRY(compute_match_loss(match, match->bandwidth, &match->relative_squared_error,
                              &at_lower_limit));
    /* The second loop covers the rows that have a forest weight but no kernel weight. */
    const rt_window_rows *row_list = &visit->local->row_list;
    for (int64_t i = 0; i < row_list->row_count; i++) {
        match->max_difference =
            fmax(match->max_difference,
                 fabs(row_list->alpha[i] - match->forest_weights[row_list->row[i]]));
        match->forest_weights[row_list->row[i]] = 0;
    }
    for (int64_t k = offsets[0]; k < offsets[1]; k++) {
        match->max_difference =
            fmax(match->max_difference, fabs(match->forest_weights[row_indices[k]]));
        match->forest_weights[row_indices[k]] = 0;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status visit_match(const rt_kernel_query *query, rt_query_point *visit)
{
    const match_context *matcher = query->context;
    point_match match;
    RT_TRY(match_point(query, visit, &match));
    double *row =
        matcher->table->values +
        (visit->row * matcher->shape_count + matcher->shape_index) * matcher->table->column_count;
    row[0] = (double)visit->row;
    visit->reason =
        isfinite(match.relative_squared_error) ? RTREE_REASON_NONE : RTREE_REASON_NO_SUPPORT;
    if (visit->reason == RTREE_REASON_NONE) {
        row[1] = match.relative_squared_error;
        row[2] = match.max_difference;
        memcpy(row + FIXED_COLUMN_COUNT, match.bandwidth, (size_t)query->x->cols * sizeof *row);
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status visit_estimate(const rt_kernel_query *query,
                                                 rt_query_point *visit)
{
    const match_context *matcher = query->context;
    point_match match;
    RT_TRY(match_point(query, visit, &match));
    return rt_query_point_estimate(
        visit, isfinite(match.relative_squared_error) ? match.bandwidth : nullptr,
        matcher->estimates, matcher->std_errors);
}

[[nodiscard]] static rtree_status init_match_context(match_context *matcher,
                                                     const rtree_forest *forest,
                                                     const rtree_data *data, const rtree_matrix *x,
                                                     const rtree_options *options, bool with_score,
                                                     rtree_error *err)
{
    RT_REQUIRE(x);
    RT_TRY(rtree_forest_weights(forest, data, x, options, &matcher->weights, err));
    rtree_data view;
    RT_TRY(rt_forest_make_refit_data(forest, data, &view, err));
    for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++)
        view.roles[rt_nuisance_roles[i]] = forest->nuisances[i];
    matcher->params = rt_parse_kernel_params(options);
    rtree_options kernel_options =
        rt_create_equivalent_kernel_options(forest->options, options, with_score);
    RT_TRY(rt_kernel_fit(&view, &kernel_options, &matcher->kernel, err));
    rt_point_source source = rt_points_as_source(&matcher->kernel->points);
    return rt_spread_estimate(&source, &matcher->arena, &matcher->spread, err);
}

[[nodiscard]] static rtree_status free_match_context(match_context *matcher, rtree_status status)
{
    rtree_kernel_free(matcher->kernel);
    rtree_weights_free(matcher->weights);
    rt_arena_free(&matcher->arena);
    return status;
}

[[nodiscard]] static rtree_status run_match_query(match_context *matcher, rt_kernel_query *query,
                                                  rt_query_visitor_fn visitor, rtree_error *err)
{
    RT_TRY(rt_kernel_query_prepare(query, err));
    query->block_size = 1;
    matcher->forest_weights =
        RT_NEW_ZERO(&query->arena, double, query->worker_count * matcher->kernel->row_count);
    return matcher->forest_weights ? rt_kernel_query_run(query, visitor, matcher, nullptr, err)
                                   : rt_set_out_of_memory(err);
}

[[nodiscard]] static rtree_status create_match_table(match_context *matcher, const rtree_matrix *x,
                                                     rtree_error *err)
{
    constexpr int NAME_SIZE = 32;
    const char **names = RT_NEW(&matcher->arena, const char *, FIXED_COLUMN_COUNT + x->cols);
    char *text = RT_NEW(&matcher->arena, char, NAME_SIZE * x->cols);
    if (!names || !text)
        return rt_set_out_of_memory(err);
    names[0] = "point";
    names[1] = "misfit";
    names[2] = "largest_difference";
    for (int j = 0; j < x->cols; j++, text += NAME_SIZE) {
        (void)snprintf(text, NAME_SIZE, "bandwidth_%d", j);
        names[FIXED_COLUMN_COUNT + j] = text;
    }
    return rt_table_create(x->rows * matcher->shape_count, FIXED_COLUMN_COUNT + x->cols, names,
                           &matcher->table, err);
}

[[nodiscard]] static rtree_status match_shapes(match_context *matcher, const rtree_matrix *x,
                                               const rtree_options *options, rtree_error *err)
{
    matcher->shape_count = matcher->params.has_shape ? 1 : RT_SHAPE_COUNT;
    RT_TRY(create_match_table(matcher, x, err));
    for (; matcher->shape_index < matcher->shape_count; matcher->shape_index++) {
        const rt_kernel_shape *shape =
            &rt_shapes[matcher->params.has_shape ? matcher->params.shape : matcher->shape_index];
        for (int64_t row = 0; row < x->rows; row++)
            RT_TRY(rt_table_set_row_name(matcher->table,
                                         row * matcher->shape_count + matcher->shape_index, err,
                                         "%s", rt_shape_names[shape->id]));
        rt_kernel_query query;
        rtree_status status =
            rt_kernel_query_begin(&query, matcher->kernel, x, options, false, err);
        query.smoother.shape = shape;
        if (status == RTREE_OK)
            status = run_match_query(matcher, &query, visit_match, err);
        RT_TRY(rt_kernel_query_end(&query, status));
    }
    return RTREE_OK;
}

rtree_status rtree_forest_match_kernels(const rtree_forest *forest, const rtree_data *data,
                                        const rtree_matrix *x, const rtree_options *options,
                                        rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    match_context matcher = {};
    rtree_status status = init_match_context(&matcher, forest, data, x, options, false, err);
    if (status == RTREE_OK)
        status = match_shapes(&matcher, x, options, err);
    if (status == RTREE_OK)
        *out = matcher.table;
    else
        rtree_table_free(matcher.table);
    return free_match_context(&matcher, status);
}

[[nodiscard]] static rtree_status predict_matched(match_context *matcher, rt_kernel_query *query,
                                                  int64_t capacity, rtree_error *err)
{
    RT_TRY(rt_check_capacity(query->x->rows, query->score.output_count, capacity, err));
    query->smoother.shape = &rt_shapes[matcher->params.shape];
    query->params.variance = RT_KERNEL_VARIANCE_CLOSED_FORM;
    if (matcher->std_errors)
        RT_TRY(rt_kernel_query_enable_std_errors(query, err));
    return run_match_query(matcher, query, visit_estimate, err);
}

rtree_status rtree_forest_predict_as_kernel(const rtree_forest *forest, const rtree_data *data,
                                            const rtree_matrix *x, const rtree_options *options,
                                            double *estimates, double *std_errors, int64_t capacity,
                                            rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(forest);
    RT_REQUIRE(estimates);
    bool is_boosted = forest->kind == RT_ENSEMBLE_BOOSTED;
    if (std_errors && (forest->schema.feature_count > 1 || is_boosted))
        return rt_set_error(
            err, RTREE_UNSUPPORTED,
            "closed-form std_errors require a random forest (stages=1) with 1 feature, got a %s "
            "with %" PRId64 ": use the standard errors of rtree_forest_predict",
            is_boosted ? "boosted model" : "random forest", (int64_t)forest->schema.feature_count);
    match_context matcher = {.estimates = estimates, .std_errors = std_errors};
    rtree_status status = init_match_context(&matcher, forest, data, x, options, true, err);
    if (status != RTREE_OK)
        return free_match_context(&matcher, status);
    rt_kernel_query query;
    status = rt_kernel_query_begin(&query, matcher.kernel, x, options, true, err);
    if (status == RTREE_OK)
        status = predict_matched(&matcher, &query, capacity, err);
    return free_match_context(&matcher, rt_kernel_query_end(&query, status));
}

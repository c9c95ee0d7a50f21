/* Fitting a kernel: checks, the score, the index of the rows, and the bandwidths. */
#include "base/parallel.h"
#include "data/duplicates.h"
#include "estimators/forest/memory.h"
#include "estimators/kernel/kernel.h"
#include "nuisance/nuisance.h"
#include "options/keys.h"
#include "score/registry.h"
#include "score/scores.h"

typedef enum bandwidth_method : int {
    METHOD_EXPLICIT,
    METHOD_CROSS_VALIDATION,
    METHOD_PLUG_IN,
    METHOD_ADAPTIVE,
    METHOD_NORMAL_REFERENCE
} bandwidth_method;

/* The parsed options, and the settings derived from them and the data. */
typedef struct kernel_fit_config {
    rt_kernel_params params;
    const rt_score_type *type; /* nullptr for the density */
    int64_t degree;
    bandwidth_method method;
    int64_t bin_count; /* 0 if the rows are not binned */
} kernel_fit_config;

/* Whether the estimates will come from the score's own solver. */
static bool uses_score_solver(const kernel_fit_config *config)
{
    return config->type && config->type != &rt_mean_score;
}

static bool has_clusters(const rtree_data *data, const kernel_fit_config *config)
{
    return data->roles[RT_ROLE_CLUSTER].values || config->params.block_length > 1 ||
           data->duplicates.copy_count > 0;
}

static bool has_one_numeric_feature(const rtree_data *data)
{
    return data->x.cols == 1 && data->schema.features[0].level_count == 0;
}

[[nodiscard]] static rtree_status choose_degree(kernel_fit_config *config, rtree_error *err)
{
    bool balance = config->params.balance;
    bool polynomial = config->type && config->type->supports_polynomial;
    config->degree = config->params.has_degree ? config->params.degree : polynomial && !balance;
    if (config->degree > 0 && balance)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "kernel_balance=1 requires degree=0, got %" PRId64, config->degree);
    if (config->degree > 0 && !polynomial)
        return rt_set_error(err, RTREE_UNSUPPORTED, "score=%s requires degree=0, got %" PRId64,
                            config->params.score_name, config->degree);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status
choose_bandwidth_method(const rtree_data *data, kernel_fit_config *config, rtree_error *err)
{
    const rt_kernel_params *params = &config->params;
    const char *rule_name = rt_bandwidth_rule_names[params->bandwidth_rule];
    bool has_loss = config->type && config->type->compute_loss;
    config->method = has_loss       ? METHOD_CROSS_VALIDATION
                     : config->type ? METHOD_PLUG_IN
                                    : METHOD_NORMAL_REFERENCE;
    if (params->has_bandwidth)
        config->method = METHOD_EXPLICIT;
    else if (params->bandwidth_rule == RT_BANDWIDTH_RULE_PLUG_IN)
        config->method = config->type ? METHOD_PLUG_IN : METHOD_NORMAL_REFERENCE;
    else if (config->type && params->bandwidth_rule == RT_BANDWIDTH_RULE_ADAPTIVE)
        config->method = METHOD_ADAPTIVE;
    else if (!has_loss && params->has_bandwidth_rule)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "score=%s does not support bandwidth_rule=%s: use "
                            "bandwidth_rule=plug_in or set bandwidth",
                            params->score_name, rule_name);
    if (config->method == METHOD_ADAPTIVE && !has_one_numeric_feature(data))
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "bandwidth_rule=adaptive requires 1 numeric feature, got %" PRId64
                            " %s",
                            data->x.cols, data->x.cols == 1 ? "categorical feature" : "features");
    if ((config->method == METHOD_ADAPTIVE || config->method == METHOD_PLUG_IN) &&
        isinf(rt_shapes[params->shape].second_moment))
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "kernel=inverse has an infinite second moment, so it has no plug-in or "
                            "adaptive bandwidth: set bandwidth or use another kernel");
    return RTREE_OK;
}

[[nodiscard]] static rtree_status resolve_fit_config(const rtree_data *data,
                                                     const rtree_options *options,
                                                     kernel_fit_config *config, rtree_error *err)
{
    RT_REQUIRE(data);
    *config = (kernel_fit_config){.params = rt_parse_kernel_params(options)};
    if (data->x.cols > RT_KERNEL_MAX_FEATURES)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "x has %" PRId64 " features, but a kernel accepts at most %d",
                            data->x.cols, RT_KERNEL_MAX_FEATURES);
    if (!config->params.is_density)
        RT_TRY(rt_score_find_type(options, &config->type, err));
    config->bin_count = config->params.bin_count;
    if (config->bin_count > 0 &&
        (uses_score_solver(config) || !has_one_numeric_feature(data) || has_clusters(data, config)))
        return rt_set_error(
            err, RTREE_UNSUPPORTED,
            "kernel_bins=%" PRId64
            " requires score=mean or score=density, 1 numeric feature and no clusters",
            config->bin_count);
    if (config->bin_count > data->x.rows / 4)
        config->bin_count = 0; /* binning would not reduce the cost */
    RT_TRY(choose_degree(config, err));
    return choose_bandwidth_method(data, config, err);
}

/* An unweighted, unclustered mean uses every row, so it needs no array of row indices. */
static bool needs_sample(const rtree_data *data, const kernel_fit_config *config)
{
    return uses_score_solver(config) || data->roles[RT_ROLE_WEIGHT].values ||
           has_clusters(data, config);
}

static rt_point_source create_point_source(const rtree_data *data, const kernel_fit_config *config,
                                           const rt_sample *sample)
{
    rt_role outcome = config->type == &rt_mean_score ? data->roles[RT_ROLE_OUTCOME] : (rt_role){};
    return (rt_point_source){.row_count = sample->active_row_count,
                             .row_indices = sample->unit_rows,
                             .x = data->x,
                             .y =
                                 rt_matrix_wrap(outcome.values, data->x.rows, outcome.column_count),
                             .weight = sample->weight,
                             .unit = sample->is_clustered ? sample->unit_of_row : nullptr,
                             .feature_info = data->schema.features};
}

[[nodiscard]] static rtree_status check_features(const rtree_data *data,
                                                 const rt_point_source *source, rtree_error *err)
{
    const double *packed = rt_matrix_get_packed_values(&data->x);
    bool is_finite_numeric =
        packed && rt_choose_kernel_loops()->are_all_finite(packed, data->x.rows * data->x.cols);
    for (int64_t j = 0; j < data->x.cols; j++)
        is_finite_numeric &= rt_feature_count_levels(&source->feature_info[j]) == 0;
    if (is_finite_numeric)
        return RTREE_OK;
    RT_TRY(rt_data_check_features(data, err));
    for (int64_t i = 0; i < source->row_count; i++)
        for (int64_t j = 0; j < data->x.cols; j++)
            if (isnan(rt_matrix_get(&data->x, rt_source_get_row(source, i), j)))
                return rt_set_error(
                    err, RTREE_INVALID_DATA,
                    "x in row %" PRId64
                    ", column %s is missing, but a kernel requires finite features: set the "
                    "weight of the row to 0, or use a forest",
                    rt_source_get_row(source, i),
                    rt_schema_identify_feature(&data->schema, j).text);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status create_score(rtree_kernel *kernel, const rtree_data *data,
                                               const kernel_fit_config *config, rt_sample sample,
                                               const rtree_options *options, rtree_error *err)
{
    rt_arena scratch = {};
    rtree_data view = *data;
    rtree_status status = RTREE_OK;
    if (config->type == &rt_mean_score) {
        rt_role *outcome = &view.roles[RT_ROLE_OUTCOME];
        view.x.rows = 1;
        if (outcome->values)
            outcome->values = RT_NEW_ZERO(&scratch, double, outcome->column_count);
        if (scratch.failed)
            status = rt_set_out_of_memory(err);
        sample = (rt_sample){.row_count = 1, .active_row_count = 1, .unit_count = 1};
    } else {
        if (sample.weight)
            sample.weight = RT_NEW_COPY(&kernel->arena, double, sample.weight, sample.row_count);
        status = kernel->arena.failed ? rt_set_out_of_memory(err)
                                      : rt_estimate_nuisances(data, config->type, nullptr, options,
                                                              &scratch, &view, err);
    }
    if (status == RTREE_OK)
        status =
            rt_score_create(&view, &sample, kernel->options, &kernel->arena, &kernel->score, err);
    rt_arena_free(&scratch);
    if (status != RTREE_OK || config->type != &rt_mean_score)
        return status;
    return rt_score_infer_mean_domains(&kernel->score, data->roles[RT_ROLE_OUTCOME],
                                       data->roles[RT_ROLE_WEIGHT].values, data->x.rows,
                                       &kernel->arena, err);
}

[[nodiscard]] static rtree_status choose_bandwidths(rtree_kernel *kernel, bandwidth_method method,
                                                    const rt_feature_spread *spread,
                                                    const rt_kernel_params *params,
                                                    rtree_error *err)
{
    rt_smoother smoother = rt_kernel_create_smoother(kernel, params);
    rt_bandwidth_problem problem = {&smoother, spread, params};
    if (method == METHOD_NORMAL_REFERENCE)
        rt_select_normal_reference_bandwidths(&problem, kernel->bandwidth);
    else if (method == METHOD_PLUG_IN || !kernel->score.type->compute_loss)
        RT_TRY(rt_select_plug_in_bandwidths(&problem, kernel->bandwidth, err));
    else
        RT_TRY(rt_select_cv_bandwidths(&problem, kernel->bandwidth, err));
    if (method == METHOD_ADAPTIVE)
        return rt_select_adaptive_bandwidths(&problem, kernel->bandwidth[0], &kernel->arena,
                                             &kernel->knots, err);
    return RTREE_OK;
}

/* With several features the best row order depends on the bandwidths, so a temporary index is built
 * to select them. */
[[nodiscard]] static rtree_status index_rows(rtree_kernel *kernel, bandwidth_method method,
                                             const rt_point_source *source,
                                             const rt_kernel_params *params, rt_arena *scratch,
                                             rtree_error *err)
{
    if (method != METHOD_EXPLICIT) {
        rt_arena index_arena = {};
        rt_feature_spread spread;
        RT_TRY(rt_spread_estimate(source, scratch, &spread, err));
        rtree_status status = rt_points_create(source, spread.scale, params->execution,
                                               &index_arena, &kernel->points, err);
        if (status == RTREE_OK)
            status = choose_bandwidths(kernel, method, &spread, params, err);
        if (source->x.cols == 1)
            rt_arena_adopt(&kernel->arena, &index_arena);
        rt_arena_free(&index_arena);
        if (status != RTREE_OK || source->x.cols == 1)
            return status;
    }
    return rt_points_create(source, kernel->bandwidth, params->execution, &kernel->arena,
                            &kernel->points, err);
}

[[nodiscard]] static rtree_status fit_kernel(rtree_kernel *kernel, const rtree_data *data,
                                             const kernel_fit_config *config,
                                             const rtree_options *options, rt_arena *scratch,
                                             rtree_error *err)
{
    int64_t row_count = kernel->row_count = data->x.rows;
    kernel->degree = config->degree;
    kernel->options = rt_options_copy_for_model(options, &kernel->arena);
    kernel->schema = rt_schema_copy(&data->schema, &kernel->arena);
    kernel->bandwidth = RT_NEW(&kernel->arena, double, data->x.cols);
    if (kernel->arena.failed)
        return rt_set_out_of_memory(err);
    if (config->method == METHOD_EXPLICIT)
        RT_TRY(rt_expand_bandwidths(&config->params, data->x.cols, kernel->bandwidth, err));
    rt_sample sample = {
        .row_count = row_count, .active_row_count = row_count, .unit_count = row_count};
    if (needs_sample(data, config))
        RT_TRY(rt_sample_create(data, options, scratch, &sample, err));
    rt_point_source source = create_point_source(data, config, &sample);
    source.feature_info = kernel->schema.features;
    RT_TRY(check_features(data, &source, err));
    if (config->type)
        RT_TRY(create_score(kernel, data, config, sample, options, err));
    double bin_width = 0;
    if (config->bin_count > 0)
        RT_TRY(rt_bin_rows(&source, config->bin_count, scratch, &bin_width, err));
    RT_TRY(index_rows(kernel, config->method, &source, &config->params, scratch, err));
    if (bin_width > kernel->bandwidth[0])
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "kernel_bins=%" PRId64
                            " is too small: a bin of width %g is wider than the bandwidth %g",
                            config->bin_count, bin_width, kernel->bandwidth[0]);
    rt_polynomial_basis basis;
    return rt_basis_create(&kernel->points, kernel->degree, &basis, err);
}

/* Returns the bytes of bandwidth selection: the workspaces and the reduced rows. */
static int64_t estimate_search_memory(const kernel_fit_config *config, rt_point_source source)
{
    bool is_mean = config->type == &rt_mean_score;
    int64_t feature_count = source.x.cols, total_row_count = source.row_count, term_count = 1;
    if (config->method == METHOD_EXPLICIT || config->method == METHOD_NORMAL_REFERENCE)
        return 0;
    source.row_count =
        rt_min(total_row_count,
               rt_get_bandwidth_row_limit(&config->params,
                                          is_mean || config->method != METHOD_CROSS_VALIDATION));
    if (is_mean && feature_count == 1 && source.row_count < total_row_count && !source.unit)
        source.row_count = RT_INITIAL_POOL_GROUPS;
    for (int64_t k = 1; k <= (config->method == METHOD_CROSS_VALIDATION ? config->degree : 2); k++)
        term_count = rt_min(RT_MAX_TERMS, term_count * (feature_count + k) / k);
    int64_t double_count =
        (RT_SUM_LANES + 3) * rt_count_products(term_count) + (term_count + 1) * RT_CHUNK_ROWS;
    double_count += is_mean ? 0 : source.row_count * (12 + 2 * term_count);
    int64_t worker_count = rt_choose_worker_count(config->params.execution, source.row_count / 16,
                                                  (double)(source.row_count * source.row_count));
    return 8 * double_count * worker_count + 21 * source.row_count +
           (source.row_count < total_row_count ? rt_estimate_points_memory(&source) : 0);
}

[[nodiscard]] static rtree_status estimate_peak_memory(const rtree_data *data,
                                                       const rtree_options *options,
                                                       const kernel_fit_config *config,
                                                       int64_t *bytes, rtree_error *err)
{
    int64_t row_count = data->x.rows, persistent_bytes = 0;
    double nuisance_bytes = 0;
    const double *weight = data->roles[RT_ROLE_WEIGHT].values;

    static const int32_t placeholder_unit = 0;
    static const double placeholder_weight = 1;
    rt_sample sample = {
        .active_row_count = row_count, .weight = weight, .unit_of_row = &placeholder_unit};
    sample.is_clustered = has_clusters(data, config);
    for (int64_t row = 0; weight && row < row_count; row++)
        sample.active_row_count -= weight[row] == 0;
    if (needs_sample(data, config))
        persistent_bytes += row_count * (weight ? 20 : 12);
    if (uses_score_solver(config)) {
        int64_t width = weight != nullptr;
        for (int role = 0; role < RT_ROLE_OUTCOME_FIT; role++)
            width += role == RT_ROLE_WEIGHT || role == RT_ROLE_CLUSTER
                         ? 0
                         : data->roles[role].column_count;
        persistent_bytes += row_count * (8 * width + (config->type->needs_sorted_rows ? 4 : 0));
        RT_TRY(rt_estimate_nuisance_memory(data, options, config->type, &nuisance_bytes, err));
    }
    rt_point_source source = create_point_source(data, config, &sample);
    if (config->bin_count > 0) {
        source.row_count = 2 * config->bin_count;
        source.weight = &placeholder_weight;
        persistent_bytes += config->bin_count * (72 + 16 * source.y.cols);
    }
    int64_t temporary_bytes = rt_max(rt_estimate_order_memory(source.row_count, data->x.cols),
                                     estimate_search_memory(config, source));
    constexpr int OVERHEAD_BYTES = 24000;
    *bytes = OVERHEAD_BYTES + persistent_bytes +
             rt_max((int64_t)nuisance_bytes, rt_estimate_points_memory(&source) + temporary_bytes);
    return RTREE_OK;
}

rtree_status rtree_kernel_fit_memory(const rtree_data *data, const rtree_options *options,
                                     int64_t *bytes, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(bytes);
    kernel_fit_config config;
    *bytes = 0;
    RT_TRY(resolve_fit_config(data, options, &config, err));
    return estimate_peak_memory(data, options, &config, bytes, err);
}

rtree_status rt_kernel_fit(const rtree_data *data, const rtree_options *options, rtree_kernel **out,
                           rtree_error *err)
{
    kernel_fit_config config;
    RT_TRY(resolve_fit_config(data, options, &config, err));
    RT_TRY(rt_check_dense_copy(&data->x, data->x.rows, "a kernel", err));
    int64_t max_memory = config.params.max_memory, bytes = 0;
    rt_limit_call_memory(max_memory);
    if (max_memory > 0)
        RT_TRY(estimate_peak_memory(data, options, &config, &bytes, err));
    if (bytes > max_memory)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "the fit needs about %" PRId64 " bytes, but max_memory is %" PRId64,
                            bytes, max_memory);
    rt_arena arena = {}, scratch = {};
    rtree_kernel *kernel = RT_NEW_ZERO(&arena, rtree_kernel, 1);
    if (!kernel)
        return rt_set_out_of_memory(err);
    kernel->arena = arena;
    /* Bins hold no sampling units. */
    rtree_data view = *data;
    view.duplicates = RT_NO_DUPLICATES;
    rtree_status status = config.bin_count > 0
                              ? RTREE_OK
                              : rt_find_duplicates(data, options, &scratch, &view.duplicates, err);
    if (status == RTREE_OK)
        status = fit_kernel(kernel, &view, &config, options, &scratch, err);
    rt_arena_free(&scratch);
    if (status != RTREE_OK) {
        rtree_kernel_free(kernel);
        return status;
    }
    rt_clear_message(err);
    if (uses_score_solver(&config))
        rt_score_set_warning(&kernel->score, err);
    *out = kernel;
    return RTREE_OK;
}

rtree_status rtree_kernel_fit(const rtree_data *data, const rtree_options *options,
                              rtree_kernel **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(data);
    RT_TRY(rt_score_check_roles(data, options, err));
    RT_TRY(rt_kernel_fit(data, options, out, err));
    rt_warn_about_unused_options(options, "kernel", err);
    return RTREE_OK;
}

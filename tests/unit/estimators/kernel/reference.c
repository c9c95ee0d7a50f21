#include "reference.h"

#include "math/linalg.h"

static constexpr int MAX_TERMS = 21;

const char *const shape_names[SHAPE_COUNT] = {"gaussian", "epanechnikov", "triangle",
                                              "uniform",  "laplace",      "inverse"};

double compute_true_mean(const double *point, int64_t feature_count)
{
    return sin(6 * point[0]) + (feature_count > 1 ? 2 * point[1] * point[1] : 0);
}

regression_sample draw_sample(int64_t row_count, int64_t feature_count, uint64_t seed)
{
    rt_random random = rt_random_create_stream(seed, "kernel sample", 0);
    regression_sample s = {
        row_count,          feature_count, uniforms(&random, row_count * feature_count),
        doubles(row_count), nullptr,       nullptr};
    for (int64_t i = 0; i < row_count; i++)
        s.y[i] = compute_true_mean(s.x + i * feature_count, feature_count) + 0.3 * normal(&random);
    return s;
}

rtree_data *create_sample_data(const regression_sample *s)
{
    rtree_data *data = create_data(s->x, s->row_count, s->feature_count, s->y);
    if (s->weight)
        set_role(data, "weight", s->weight, s->row_count, 1);
    if (s->cluster)
        set_role(data, "cluster", s->cluster, s->row_count, 1);
    return data;
}

static void release_kernel(void *kernel)
{
    rtree_kernel_free(kernel);
}

static void release_table(void *table)
{
    rtree_table_free(table);
}

rtree_kernel *fit_kernel(const rtree_data *data, const rtree_options *options)
{
    rtree_kernel *kernel = nullptr;
    OK(rtree_kernel_fit(data, options, &kernel, &err));
    defer_free(kernel, release_kernel);
    return kernel;
}

rtree_table *free_table_later(rtree_table *table)
{
    defer_free(table, release_table);
    return table;
}

predictions predict_at(const rtree_kernel *kernel, const double *x, int64_t row_count,
                       const rtree_options *options)
{
    int64_t output_count = 0;
    OK(rtree_kernel_outputs_for(kernel, options, &output_count, &err));
    predictions actual = {doubles(row_count * output_count), doubles(row_count * output_count),
                          (void *)doubles(row_count)};
    rtree_matrix points =
        wrap_matrix(x, row_count, rtree_schema_columns(rtree_kernel_schema(kernel)));
    OK(rtree_kernel_predict_detailed(kernel, &points, options, actual.estimates, actual.std_errors,
                                     actual.reasons, row_count * output_count, &err));
    return actual;
}

double *get_dense_weights(const rtree_kernel *kernel, const double *point)
{
    rtree_matrix x = wrap_matrix(point, 1, rtree_schema_columns(rtree_kernel_schema(kernel)));
    rtree_weights *weights = nullptr;
    OK(rtree_kernel_weights(kernel, &x, nullptr, &weights, &err));
    double *alpha = doubles(rtree_weights_columns(weights));
    for (int64_t k = 0; k < rtree_weights_offsets(weights)[1]; k++)
        alpha[rtree_weights_indices(weights)[k]] = rtree_weights_values(weights)[k];
    rtree_weights_free(weights);
    return alpha;
}

double evaluate_shape(int shape, double u)
{
    double pi = acos(-1), inside = fabs(u) <= 1;
    switch (shape) {
    case 0:
        return exp(-u * u / 2) / sqrt(2 * pi);
    case 1:
        return inside * 0.75 * (1 - u * u);
    case 2:
        return inside * (1 - fabs(u));
    case 3:
        return inside / 2;
    case 4:
        return exp(-fabs(u)) / 2;
    default:
        return 1 / (pi * (1 + u * u));
    }
}

double *compute_reference_weights(const regression_sample *s, int shape, const double *bandwidth,
                                  const double *point)
{
    double *alpha = doubles(s->row_count), total = 0;
    for (int64_t i = 0; i < s->row_count; i++) {
        alpha[i] = s->weight ? s->weight[i] : 1;
        for (int64_t j = 0; j < s->feature_count; j++)
            alpha[i] *=
                evaluate_shape(shape, (s->x[i * s->feature_count + j] - point[j]) / bandwidth[j]);
        total += alpha[i];
    }
    for (int64_t i = 0; i < s->row_count; i++)
        alpha[i] /= total;
    return alpha;
}

static int64_t evaluate_monomials(const regression_sample *s, int64_t row, int degree,
                                  const double *point, double *z)
{
    int64_t count = 1;
    z[0] = 1;
    for (int64_t j = 0; degree > 0 && j < s->feature_count; j++)
        z[count++] = s->x[row * s->feature_count + j] - point[j];
    for (int64_t j = 1; degree > 1 && j <= s->feature_count; j++)
        for (int64_t k = j; k <= s->feature_count; k++)
            z[count++] = z[j] * z[k];
    return count;
}

reference_fit fit_reference(const regression_sample *s, const double *alpha, int degree,
                            const double *point)
{
    double z[MAX_TERMS], gram[MAX_TERMS * MAX_TERMS] = {}, coefficients[MAX_TERMS] = {};
    double leverage[MAX_TERMS] = {1};
    int64_t term_count = evaluate_monomials(s, 0, degree, point, z);
    for (int64_t i = 0; i < s->row_count; i++) {
        evaluate_monomials(s, i, degree, point, z);
        rt_add_scaled(coefficients, alpha[i] * s->y[i], z, term_count);
        for (int64_t a = 0; a < term_count; a++)
            rt_add_scaled(gram + a * term_count, alpha[i] * z[a], z, term_count);
    }
    ck_assert_int_eq(rt_cholesky(gram, term_count, 0), term_count);
    rt_cholesky_solve(gram, term_count, coefficients);
    rt_cholesky_solve(gram, term_count, leverage);
    double *unit_error = calloc((size_t)s->row_count, 2 * sizeof *unit_error),
           *unit_weight = unit_error + s->row_count;
    ck_assert_ptr_nonnull(unit_error);
    for (int64_t i = 0; i < s->row_count; i++) {
        int64_t unit = s->cluster ? (int64_t)s->cluster[i] : i;
        evaluate_monomials(s, i, degree, point, z);
        unit_error[unit] += alpha[i] * rt_dot(leverage, z, term_count) *
                            (s->y[i] - rt_dot(coefficients, z, term_count));
        unit_weight[unit] += alpha[i];
    }
    double effective_unit_count = 1 / rt_dot(unit_weight, unit_weight, s->row_count),
           variance = rt_dot(unit_error, unit_error, s->row_count);
    free(unit_error);
    return (reference_fit){
        coefficients[0],
        sqrt(variance * effective_unit_count / (effective_unit_count - (double)term_count)),
        {coefficients[1], coefficients[2]},
        2 * coefficients[1 + s->feature_count]};
}

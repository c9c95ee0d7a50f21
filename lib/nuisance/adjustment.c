#include "nuisance/adjustment.h"

#include <math.h>
#include <string.h>

#include "base/sort.h"
#include "math/elementary.h"
#include "math/linalg.h"
#include "nuisance/polynomial.h"
#include "nuisance/propensity.h"
#include "nuisance/sparse_scores.h"

/* A feature gets a term if it predicts a response or the assignment (Belloni, Chernozhukov and
 * Hansen 2014). The threshold for the assignment is high, because a term that was selected by
 * chance would make a randomized design look confounded. */
static constexpr double MIN_RESPONSE_Z = 2;
static constexpr double MIN_ASSIGNMENT_Z = 3;
/* A forest learns levels of this many rows with negligible shrinkage, and their interactions too.
 */
static constexpr double MAX_LEVEL_SIZE = 64;
/* Fixed effects for levels of n rows multiply the residual variance by n / (n - 1). Below this size
 * they are used only if they predict the assignment. */
static constexpr double MIN_LEVEL_SIZE = 5;
/* With less of its variance within levels, the assignment is taken to be made by level. */
static constexpr double MIN_WITHIN_SHARE = 0.02;
/* The time is quadratic in the number of linear terms, and each adds 1 / units to the variance. */
static constexpr int MAX_LINEAR_TERMS = 128;
static constexpr int MIN_UNITS_PER_TERM = 5;
static constexpr int MAX_POLYNOMIAL_TERMS = 48;
static constexpr int MIN_UNITS_PER_POLYNOMIAL_TERM = 14;

static const rt_nuisance *get_assignment(const rt_adjustment *adjustment)
{
    return &adjustment->nuisances[adjustment->nuisance_count - 1];
}

static rtree_matrix wrap_values(const rt_adjustment *adjustment, const double *values,
                                int64_t column_count)
{
    return rt_matrix_wrap(values, adjustment->data->x.rows, column_count);
}

/* ---- Selection of terms ---------------------------------------------------------------------- */

/* The vectors whose predictors get a term: those of the responses, then those of the assignment. */
typedef struct selection_targets {
    int64_t count, response_count;
    double *values; /* count x rows */
} selection_targets;

/* With `has_forest_residuals`, each response also contributes its residual. That finds a feature
 * whose effect is small beside the others', but large beside the noise. */
[[nodiscard]] static bool read_targets(const rt_adjustment *adjustment, bool has_forest_residuals,
                                       rt_arena *arena, selection_targets *targets)
{
    int64_t row_count = adjustment->model.rows.row_count, capacity = 0;
    for (int k = 0; k < adjustment->nuisance_count; k++)
        capacity += (1 + has_forest_residuals) * adjustment->nuisances[k].target.column_count;
    *targets = (selection_targets){.values = RT_NEW(arena, double, row_count *capacity)};
    double *residuals = RT_NEW(arena, double, adjustment->data->x.rows);
    if (arena->failed)
        return false;
    for (int k = 0; k < adjustment->nuisance_count; k++) {
        const rt_nuisance *nuisance = &adjustment->nuisances[k];
        int64_t stride = nuisance->target.column_count;
        rtree_matrix values = wrap_values(adjustment, nuisance->target.values, stride),
                     residual_matrix = wrap_values(adjustment, residuals, 1);
        targets->response_count = targets->count;
        for (int64_t j = 0; j < stride; j++) {
            (void)rt_linear_model_read_column(&adjustment->model, &values, j,
                                              targets->values + targets->count++ * row_count);
            if (!has_forest_residuals || nuisance == get_assignment(adjustment))
                continue;
            for (int64_t row = 0; row < values.rows; row++)
                residuals[row] =
                    nuisance->target.values[row * stride + j] - nuisance->fitted[row * stride + j];
            (void)rt_linear_model_read_column(&adjustment->model, &residual_matrix, 0,
                                              targets->values + targets->count++ * row_count);
        }
    }
    return true;
}

static bool needs_fixed_effects(const rt_level_effect *effect, const rt_ordered_rows *rows,
                                const selection_targets *targets)
{
    bool is_predictive = false;
    for (int64_t k = 0; k < targets->count; k++) {
        rt_level_anova anova =
            rt_level_effect_compute_anova(effect, rows, targets->values + k * rows->row_count);
        bool is_assignment = k >= targets->response_count;
        /* No out-of-bag model has seen the level of a nested feature, whatever its size. */
        if ((anova.mean_level_size > MAX_LEVEL_SIZE && !effect->is_nested) ||
            (is_assignment && !(anova.within_share >= MIN_WITHIN_SHARE)))
            return false;
        is_predictive |= is_assignment ? anova.z_statistic > MIN_ASSIGNMENT_Z
                                       : anova.z_statistic > MIN_RESPONSE_Z &&
                                             anova.mean_level_size >= MIN_LEVEL_SIZE;
    }
    return is_predictive;
}

bool rt_adjustment_select_fixed_effects(rt_adjustment *adjustment, const rt_sample *sample)
{
    const rtree_data *data = adjustment->data;
    rt_linear_model *model = &adjustment->model;
    adjustment->unit_count = sample->unit_count;
    adjustment->is_fixed_effect = RT_NEW_ZERO(adjustment->arena, bool, data->x.cols);
    if (!rt_linear_model_init(model, sample, adjustment->arena))
        return false;
    rt_arena scratch = {};
    selection_targets targets;
    bool is_allocated = read_targets(adjustment, false, &scratch, &targets);
    int64_t effect_count = 0;
    for (int64_t feature = 0; is_allocated && feature < data->x.cols; feature++) {
        if (data->schema.features[feature].level_count == 0 ||
            !adjustment->nuisances[0].uses_feature[feature] ||
            !get_assignment(adjustment)->uses_feature[feature])
            continue;
        rt_arena feature_arena = {};
        rt_level_effect effect;
        is_allocated = rt_level_effect_init(&effect, &model->rows, data, feature, &feature_arena);
        effect_count += adjustment->is_fixed_effect[feature] =
            is_allocated && needs_fixed_effects(&effect, &model->rows, &targets);
        rt_arena_free(&feature_arena);
    }
    rt_arena_free(&scratch);
    model->effects = RT_NEW(adjustment->arena, rt_level_effect, effect_count);
    is_allocated &= !adjustment->arena->failed;
    for (int64_t feature = 0; is_allocated && feature < data->x.cols; feature++)
        if (adjustment->is_fixed_effect[feature])
            is_allocated = rt_level_effect_init(&model->effects[model->effect_count++],
                                                &model->rows, data, feature, adjustment->arena);
    return is_allocated;
}

static void center_absolute_values(const rt_ordered_rows *rows, double *values)
{
    double sum = 0, total_weight = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        sum += rows->weights[i] * fabs(values[i]);
        total_weight += rows->weights[i];
    }
    double mean = sum / total_weight;
    for (int64_t i = 0; i < rows->row_count; i++)
        values[i] = fabs(values[i]) - mean;
}

/* Returns the largest ratio of a z statistic of `feature`, or of its absolute deviation, to its
 * threshold. `work` holds two vectors. */
static double compute_relevance(const rt_adjustment *adjustment, const selection_targets *targets,
                                const rt_sparse_scores *sparse, int64_t feature, double *work)
{
    const rt_ordered_rows *rows = &adjustment->model.rows;
    const rtree_data *data = adjustment->data;
    /* The code of a feature with two levels is its indicator. */
    if (data->schema.features[feature].level_count > 2 ||
        !(adjustment->nuisances[0].uses_feature[feature] ||
          get_assignment(adjustment)->uses_feature[feature]))
        return 0;
    double test_count = (double)(data->x.cols * (targets->count - targets->response_count));
    double assignment_z = sqrt(rt_square(MIN_ASSIGNMENT_Z) + 2 * rt_log(test_count)), relevance = 0;
    double *products = work + rows->row_count;
    bool is_sparse = rt_is_sparse_column(&sparse->columns, feature);
    if (!is_sparse)
        (void)rt_linear_model_read_column(&adjustment->model, &data->x, feature, work);
    for (int pass = 0; pass < 2; pass++) {
        if (pass == 1 && !is_sparse)
            center_absolute_values(rows, work);
        for (int64_t k = 0; k < targets->count; k++) {
            if (!is_sparse)
                rt_multiply(products, work, targets->values + k * rows->row_count, rows->row_count);
            double z = is_sparse ? rt_compute_sparse_z_statistic(sparse, feature, k, pass == 1)
                                 : rt_compute_z_statistic(rows, products);
            double threshold = k < targets->response_count ? MIN_RESPONSE_Z + pass : assignment_z;
            relevance = fmax(relevance, fabs(z) / threshold);
        }
    }
    return relevance;
}

/* Returns the features by descending relevance, or nullptr if allocation fails. The first
 * `term_count` get a linear term. */
static const int32_t *select_linear_terms(const rt_adjustment *adjustment, int64_t *term_count)
{
    int64_t feature_count = adjustment->data->x.cols;
    rt_arena scratch = {};
    selection_targets targets;
    double *keys = RT_NEW(&scratch, double, feature_count);
    double *work = RT_NEW(&scratch, double, 2 * adjustment->model.rows.row_count);
    const int32_t *order = nullptr;
    *term_count = 0;
    rt_sparse_scores sparse = {};
    if (read_targets(adjustment, true, &scratch, &targets))
        sparse = rt_sparse_scores_create(adjustment->data, &adjustment->model.rows,
                                         adjustment->unit_count, targets.values, targets.count,
                                         &scratch);
    if (!scratch.failed) {
        for (int64_t feature = 0; feature < feature_count; feature++) {
            keys[feature] = -compute_relevance(adjustment, &targets, &sparse, feature, work);
            *term_count += keys[feature] < -1;
        }
        order = rt_argsort(keys, 1, feature_count, adjustment->arena);
    }
    *term_count =
        rt_min(*term_count, rt_min(MAX_LINEAR_TERMS, adjustment->unit_count / MIN_UNITS_PER_TERM));
    rt_arena_free(&scratch);
    return order;
}

/* ---- Regressions ----------------------------------------------------------------------------- */

typedef struct regression_context {
    rt_adjustment *adjustment;
    const int32_t *term_features; /* column 1 + t of the model is the feature term_features[t] */
    int64_t term_count;
    double *response, *residuals; /* by data row */
} regression_context;

static void restrict_terms(const regression_context *context, const rt_nuisance *nuisance)
{
    for (int64_t t = 0; t < context->term_count; t++)
        context->adjustment->model.is_ignored[1 + t] =
            !nuisance->uses_feature[context->term_features[t]];
}

/* Adjusts one column of `nuisance`. Its regression includes the first `assignment_count` columns of
 * the assignment, so that the terms do not absorb the effect. The adjusted estimate then has that
 * effect times the assignment's estimate. */
static void adjust_column(const regression_context *context, const rt_nuisance *nuisance,
                          int64_t column, int64_t assignment_count)
{
    rt_adjustment *adjustment = context->adjustment;
    rt_linear_model *model = &adjustment->model;
    const rt_nuisance *assignment = get_assignment(adjustment);
    int64_t stride = nuisance->target.column_count;
    rtree_matrix fitted = wrap_values(adjustment, nuisance->fitted, stride),
                 target = wrap_values(adjustment, nuisance->target.values, stride),
                 doses = wrap_values(adjustment, assignment->target.values, assignment_count),
                 response = wrap_values(adjustment, context->response, 1);
    int64_t forest_column = rt_linear_model_push(model, &fitted, column);
    for (int64_t j = 0; j < assignment_count; j++)
        (void)rt_linear_model_push(model, &doses, j);
    (void)rt_linear_model_push(model, &target, column);
    rt_linear_model_solve(model);
    /* A negative slope would fit the dependence of other rows' estimates on a row's own value. */
    if (model->coefficients[forest_column] < 0) {
        model->is_ignored[forest_column] = true;
        rt_linear_model_solve(model);
    }
    const double *effects = model->coefficients + forest_column + 1;
    for (int64_t i = 0; i < model->rows.row_count; i++) {
        int64_t row = model->rows.row_indices[i];
        context->response[row] =
            nuisance->target.values[row * stride + column] -
            rt_dot(effects, assignment->target.values + row * assignment_count, assignment_count);
        nuisance->estimates[row * stride + column] =
            context->response[row] +
            rt_dot(effects, assignment->fitted + row * assignment_count, assignment_count);
    }
    model->column_count = forest_column + 1;
    (void)rt_linear_model_push(model, &response, 0);
    rt_linear_model_pop_residuals(model, context->residuals);
    model->column_count = forest_column;
    for (int64_t i = 0; i < model->rows.row_count; i++)
        nuisance->estimates[model->rows.row_indices[i] * stride + column] -=
            context->residuals[model->rows.row_indices[i]];
}

/* Calibrates the propensities of an assignment with arms, and regresses any other. */
[[nodiscard]] static bool adjust_assignment(const regression_context *context)
{
    rt_adjustment *adjustment = context->adjustment;
    rt_linear_model *model = &adjustment->model;
    const rt_nuisance *assignment = get_assignment(adjustment);
    int64_t stride = assignment->target.column_count;
    rtree_matrix target = wrap_values(adjustment, assignment->target.values, stride);
    rt_arms arms = {.arm_indices = RT_NEW(adjustment->arena, int32_t, model->rows.row_count)};
    double *linear_estimates = RT_NEW(adjustment->arena, double, target.rows *stride);
    if (adjustment->arena->failed)
        return false;
    restrict_terms(context, assignment);
    if (!rt_find_arms(&model->rows, assignment->target, &arms)) {
        for (int64_t column = 0; column < stride; column++)
            adjust_column(context, assignment, column, 0);
        return true;
    }
    for (int64_t column = 0; column < stride; column++) {
        (void)rt_linear_model_push(model, &target, column);
        rt_linear_model_pop_residuals(model, context->residuals);
        for (int64_t i = 0; i < model->rows.row_count; i++) {
            int64_t row = model->rows.row_indices[i];
            linear_estimates[row * stride + column] =
                assignment->target.values[row * stride + column] - context->residuals[row];
        }
    }
    return rt_calibrate_propensities(&model->rows, &arms, linear_estimates, assignment->estimates);
}

/* Returns whether the estimates of the assignment differ between rows. */
static bool is_assignment_predictable(const rt_adjustment *adjustment)
{
    const rt_ordered_rows *rows = &adjustment->model.rows;
    const rt_nuisance *assignment = get_assignment(adjustment);
    int64_t stride = assignment->target.column_count;
    for (int64_t i = 1; i < rows->row_count; i++)
        if (assignment->fitted[rows->row_indices[i] * stride] !=
            assignment->fitted[rows->row_indices[0] * stride])
            return true;
    return false;
}

/* Pushes the linear terms, and then a polynomial in the most relevant features that every nuisance
 * model may use. */
[[nodiscard]] static bool push_terms(const regression_context *context, int64_t polynomial_count)
{
    rt_adjustment *adjustment = context->adjustment;
    int32_t features[RT_MAX_POLYNOMIAL_FEATURES];
    int feature_count = 0;
    for (int64_t t = 0; t < context->term_count; t++) {
        int32_t feature = context->term_features[t];
        (void)rt_linear_model_push(&adjustment->model, &adjustment->data->x, feature);
        if (feature_count < RT_MAX_POLYNOMIAL_FEATURES &&
            adjustment->nuisances[0].uses_feature[feature] &&
            get_assignment(adjustment)->uses_feature[feature])
            features[feature_count++] = feature;
    }
    return rt_push_polynomial_terms(&adjustment->model, &adjustment->data->x, features,
                                    feature_count, polynomial_count);
}

bool rt_adjustment_apply(rt_adjustment *adjustment)
{
    rt_arena *arena = adjustment->arena;
    rt_linear_model *model = &adjustment->model;
    const rt_nuisance *assignment = get_assignment(adjustment);
    int64_t row_count = adjustment->data->x.rows,
            assignment_count = assignment->target.column_count;
    regression_context context = {.adjustment = adjustment};
    context.term_features = select_linear_terms(adjustment, &context.term_count);
    context.response = RT_NEW(arena, double, row_count);
    context.residuals = RT_NEW(arena, double, row_count);
    rtree_matrix unadjusted = wrap_values(
        adjustment, RT_NEW_COPY(arena, double, assignment->fitted, row_count *assignment_count),
        assignment_count);
    int64_t polynomial_count =
        rt_min(MAX_POLYNOMIAL_TERMS, adjustment->unit_count / MIN_UNITS_PER_POLYNOMIAL_TERM);
    int64_t capacity = context.term_count + polynomial_count + 2 * assignment_count + 2;
    if (!context.term_features || !rt_linear_model_reserve(model, capacity, arena) ||
        !push_terms(&context, polynomial_count) ||
        (assignment->estimates && !adjust_assignment(&context)))
        return false;
    if (is_assignment_predictable(adjustment))
        for (int64_t j = 0; j < assignment_count; j++)
            (void)rt_linear_model_push(model, &unadjusted, j);
    else /* Without confounding, the polynomial has no bias to remove. */
        model->column_count = 1 + context.term_count;
    for (const rt_nuisance *nuisance = adjustment->nuisances; nuisance < assignment; nuisance++) {
        restrict_terms(&context, nuisance);
        for (int64_t j = 0; nuisance->estimates && j < nuisance->target.column_count; j++)
            adjust_column(&context, nuisance, j, assignment_count);
    }
    return true;
}

/* The objective of treatment effects. With the residuals y of an outcome and w of the treatments,
 * the effects theta solve E[z (y - w' theta) | x] = 0.
 *
 * Let v be w, or its projection on the instruments. The loss is (v' theta) (w' theta / 2 - y),
 * which for v = w is the R-loss (Nie and Wager 2021). Its Hessian v v' is far from diagonal when
 * treatments are correlated, as the indicators of arms are. The gradient of effect k therefore uses
 * the contrast z[k], the part of v[k] that is uncorrelated with the other treatments, in place of
 * v[k]. The solution is the same, and the expected Hessian is the diagonal z[k]^2. */
#include <math.h>

#include "math/linalg.h"
#include "score/objective.h"

/* With an instrument, the slope z w of a leaf can be negative, and Newton steps then diverge. */
static constexpr double MAX_INSTRUMENTAL_STEP = 4;

/* Row-major matrices. y, less the best constant effects, and z have variance 1, and E[z[k] w[k]] =
 * E[z[k] v[k]] = 1. Equal matrices share their storage. */
typedef struct effect_terms {
    int64_t outcome_count, treatment_count;
    double *y, *w, *v, *z;
} effect_terms;

static inline double multiply_by_effects(const double *values, const float *effects, int64_t count)
{
    double sum = 0;
    for (int64_t k = 0; k < count; k++)
        sum += values[k] * effects[k];
    return sum;
}

/* Inlining specializes the loops on the two counts. */
[[gnu::always_inline]] static inline void
write_gradients(const effect_terms *terms, int64_t outcome_count, int64_t treatment_count,
                rt_objective_batch batch, float *restrict gradients, float *restrict hessians)
{
    for (int64_t i = 0; i < batch.row_count; i++) {
        int64_t row = batch.rows[i];
        const double *w = terms->w + row * treatment_count, *z = terms->z + row * treatment_count;
        for (int64_t cell = row * outcome_count; cell < (row + 1) * outcome_count; cell++) {
            double error =
                multiply_by_effects(w, batch.raw + cell * treatment_count, treatment_count) -
                terms->y[cell];
            for (int64_t k = 0; k < treatment_count; k++) {
                *gradients++ = (float)(z[k] * error);
                *hessians++ = (float)(z[k] * z[k]);
            }
        }
    }
}

static void compute_gradients(const rt_objective *objective, rt_objective_batch batch,
                              float *gradients, float *hessians)
{
    const effect_terms *terms = objective->state;
    if (objective->output_count == 1)
        write_gradients(terms, 1, 1, batch, gradients, hessians);
    else
        write_gradients(terms, terms->outcome_count, terms->treatment_count, batch, gradients,
                        hessians);
}

static void compute_losses(const rt_objective *objective, rt_objective_batch batch, double *losses)
{
    const effect_terms *terms = objective->state;
    int64_t outcome_count = terms->outcome_count, count = terms->treatment_count;
    for (int64_t i = 0; i < batch.row_count; i++) {
        int64_t row = batch.rows[i];
        losses[i] = 0;
        for (int64_t cell = row * outcome_count; cell < (row + 1) * outcome_count; cell++) {
            const float *effects = batch.raw + cell * count;
            losses[i] +=
                multiply_by_effects(terms->v + row * count, effects, count) *
                (multiply_by_effects(terms->w + row * count, effects, count) / 2 - terms->y[cell]);
        }
    }
}

/* Returns `role` with standardized columns, and writes their standard deviations. Returns nullptr
 * on failure. */
static double *standardize_role(const rt_sample *sample, rt_role role, rt_arena *arena,
                                double *deviations)
{
    double *values = RT_NEW_ZERO(arena, double, sample->row_count *role.column_count), center = 0;
    for (int64_t j = 0; values && j < role.column_count; j++)
        deviations[j] =
            rt_standardize_values(sample, role.values + j, role.column_count, values + j, &center);
    return values;
}

static double compute_covariance(const rt_sample *sample, const double *a, int64_t a_stride,
                                 const double *b, int64_t b_stride)
{
    double sum = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int64_t row = sample->unit_rows[i];
        sum += rt_get_weight(sample->weight, row) * a[row * a_stride] * b[row * b_stride];
    }
    return sum / (double)sample->active_row_count;
}

/* Returns `contrast` with columns of mean square 1, or nullptr on failure. They are not centred, so
 * that the rows of other arms keep a Hessian of exactly 0. */
static double *scale_contrasts(const rt_sample *sample, rt_role contrast, rt_arena *arena)
{
    int64_t count = contrast.column_count;
    double *values = RT_NEW_COPY(arena, double, contrast.values, sample->row_count *count);
    for (int64_t k = 0; values && k < count; k++) {
        double scale = sqrt(compute_covariance(sample, values + k, count, values + k, count));
        for (int64_t row = 0; scale > 0 && row < sample->row_count; row++)
            values[row * count + k] /= scale;
    }
    return values;
}

/* Writes the inverse of E[a b'], for two matrices of `count` columns, and returns whether it
 * exists. `inverse` has a capacity of 3 x count x count. */
static bool invert_covariance(const rt_sample *sample, const double *a, const double *b,
                              int64_t count, double *inverse)
{
    double *covariance = inverse + count * count;
    for (int64_t i = 0; i < count * count; i++)
        covariance[i] = compute_covariance(sample, a + i / count, count, b + i % count, count);
    return rt_invert(covariance, count, RT_RANK_TOLERANCE, inverse, covariance + count * count);
}

/* Sets z[k] to the standardized residual of v[k] from its regression on the other columns. */
static bool compute_contrasts(const rt_sample *sample, const effect_terms *terms, double *inverse)
{
    int64_t count = terms->treatment_count;
    if (!invert_covariance(sample, terms->v, terms->v, count, inverse))
        return false;
    for (int64_t k = 0; k < count; k++) {
        double deviation = sqrt(inverse[k * count + k]);
        for (int64_t row = 0; row < sample->row_count; row++)
            terms->z[row * count + k] =
                rt_dot(inverse + k * count, terms->v + row * count, count) / deviation;
    }
    return true;
}

/* Divides each column of `values` by its covariance with the same column of z, and multiplies its
 * element of `units` by it. Returns false if a covariance is 0. */
static bool normalize_slopes(const rt_sample *sample, const effect_terms *terms, double *values,
                             double *units)
{
    int64_t count = terms->treatment_count;
    for (int64_t k = 0; values != terms->z && k < count; k++) {
        double slope = compute_covariance(sample, terms->z + k, count, values + k, count);
        if (!(fabs(slope) > 0))
            return false;
        for (int64_t row = 0; row < sample->row_count; row++)
            values[row * count + k] /= slope;
        units[k] *= slope;
    }
    return true;
}

/* Solves for the constant `effects` on one column of y, subtracts them, and standardizes the rest.
 * Returns its standard deviation. `inverse` is that of E[z w']. */
static double remove_constant_effects(const rt_sample *sample, const effect_terms *terms,
                                      const double *inverse, double *y, double *effects)
{
    int64_t count = terms->treatment_count, stride = terms->outcome_count;
    double moments[RT_MAX_ARMS], center = 0;
    for (int64_t k = 0; k < count; k++)
        moments[k] = compute_covariance(sample, terms->z + k, count, y, stride);
    for (int64_t k = 0; k < count; k++)
        effects[k] = rt_dot(inverse + k * count, moments, count);
    for (int64_t row = 0; row < sample->row_count; row++)
        y[row * stride] -= rt_dot(terms->w + row * count, effects, count);
    return rt_standardize_values(sample, y, stride, y, &center);
}

static rtree_status create_objective(const rt_objective_data *data, rt_arena *arena,
                                     rt_objective *objective, rtree_error *err)
{
    const rt_sample *sample = data->sample;
    int64_t outcome_count = data->outcome.column_count, count = data->treatment.column_count;
    bool has_instrument = data->instrument.values != nullptr;
    double outcome_units[RT_MAX_ARMS] = {}, treatment_units[RT_MAX_ARMS] = {};
    double other_units[RT_MAX_ARMS] = {};
    effect_terms terms = {outcome_count, count,
                          .y = standardize_role(sample, data->outcome, arena, outcome_units),
                          .w = standardize_role(sample, data->treatment, arena, treatment_units)};
    terms.v =
        has_instrument ? standardize_role(sample, data->instrument, arena, other_units) : terms.w;
    if (data->contrast.values)
        terms.z = scale_contrasts(sample, data->contrast, arena);
    else
        terms.z = count > 1 ? RT_NEW(arena, double, sample->row_count *count) : terms.v;
    double *base_scores = RT_NEW_ZERO(arena, double, outcome_count *count);
    double *scales = RT_NEW_ZERO(arena, double, outcome_count *count);
    double *inverse = RT_NEW(arena, double, 3 * count * count);
    *objective = (rt_objective){.type = &rt_effect_objective,
                                .state = RT_NEW_COPY(arena, effect_terms, &terms, 1),
                                .output_count = outcome_count * count,
                                .base_scores = base_scores,
                                .scales = scales,
                                .max_step = has_instrument ? MAX_INSTRUMENTAL_STEP : 0,
                                .is_quadratic = !has_instrument && count == 1,
                                .allows_variance_weights = !has_instrument,
                                .is_effect = true};
    if (arena->failed)
        return rt_set_out_of_memory(err);

    if (!((data->contrast.values || count == 1 || compute_contrasts(sample, &terms, inverse)) &&
          normalize_slopes(sample, &terms, terms.w, treatment_units) &&
          (!has_instrument || normalize_slopes(sample, &terms, terms.v, other_units)) &&
          invert_covariance(sample, terms.z, terms.w, count, inverse))) {
        objective->restriction = "boosting requires treatment residuals with a covariance matrix "
                                 "of full rank; a treatment or an instrument varies too little";
        return RTREE_OK;
    }
    for (int64_t m = 0; m < outcome_count; m++, base_scores += count, scales += count) {
        double deviation =
            remove_constant_effects(sample, &terms, inverse, terms.y + m, base_scores);
        for (int64_t k = 0; k < count; k++) {
            base_scores[k] *= outcome_units[m] / treatment_units[k];
            scales[k] = deviation * outcome_units[m] / treatment_units[k];
        }
    }
    return RTREE_OK;
}

const rt_objective_type rt_effect_objective = {.create = create_objective,
                                               .compute_gradients = compute_gradients,
                                               .compute_losses = compute_losses};

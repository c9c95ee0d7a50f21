/* A multinomial logistic regression of the arm on two predictors of each arm's propensity: the log
 * of the forest's estimate, and the linear model's estimate. All arms share the two slopes. A
 * predictor is used only if it is significant, so a randomized design gets the arms' frequencies.
 */
#include "nuisance/propensity.h"

#include <math.h>
#include <string.h>

#include "base/sort.h"
#include "math/elementary.h"
#include "math/linalg.h"
#include "nuisance/linear_model.h"

enum predictor : int { PREDICTOR_FOREST, PREDICTOR_LINEAR, PREDICTOR_COUNT };

/* Out-of-sample predictions depend on each other's rows, which inflates the standard deviation of
 * their z statistic by up to sqrt(2). */
static constexpr double MIN_PREDICTOR_Z = 2.5;
/* The forest's estimate is at least this fraction of the arm's frequency before its log is taken.
 */
static constexpr double MIN_FOREST_RATIO = 0.02;
/* A Gaussian prior of standard deviation 3 keeps the slopes finite if the arms are separable. */
static constexpr double SLOPE_PENALTY = 1.0 / 9;
static constexpr int MAX_ITERATIONS = 40;
/* Newton's method stops when its predicted gain in log likelihood is below this. */
static constexpr double MIN_GAIN = 1e-6;
static constexpr int MAX_PARAMETERS = PREDICTOR_COUNT + RT_MAX_ARMS;

typedef struct calibration {
    const rt_ordered_rows *rows;
    const int32_t *arm_indices;
    int64_t arm_count;
    double frequencies[RT_MAX_ARMS];
    double *predictors[PREDICTOR_COUNT]; /* rows x arms, with mean 0 for each arm */
    bool is_used[PREDICTOR_COUNT];
    double parameters[MAX_PARAMETERS]; /* the slopes, then each arm's intercept */
    double *probabilities;             /* rows x arms */
    double *hessian;
} calibration;

bool rt_find_arms(const rt_ordered_rows *rows, rt_role role, rt_arms *arms)
{
    arms->arm_count = role.column_count + 1;
    if (arms->arm_count > RT_MAX_ARMS)
        return false;
    memset(arms->arm_indices, 0, (size_t)rows->row_count * sizeof *arms->arm_indices);
    for (int64_t j = 0; j < role.column_count; j++) {
        const double *values = role.values + j;
        double low = INFINITY, high = -INFINITY;
        for (int64_t i = 0; i < rows->row_count; i++) {
            low = fmin(low, values[rows->row_indices[i] * role.column_count]);
            high = fmax(high, values[rows->row_indices[i] * role.column_count]);
        }
        for (int64_t i = 0; i < rows->row_count; i++) {
            double value = values[rows->row_indices[i] * role.column_count];
            if (value != low && (value != high || arms->arm_indices[i] > 0))
                return false;
            arms->arm_indices[i] = value != low ? (int32_t)j + 1 : arms->arm_indices[i];
        }
        arms->low_values[j] = low;
        arms->ranges[j] = high - low;
        if (!(low < high))
            return false;
    }
    for (int64_t i = 0; i < rows->row_count; i++)
        if (arms->arm_indices[i] == 0)
            return true;
    return false;
}

/* Converts `estimates` of the role to a predictor, and returns whether it is significant. */
static bool prepare_predictor(const calibration *fit, const rt_arms *arms, enum predictor kind,
                              const double *estimates, double *work)
{
    const rt_ordered_rows *rows = fit->rows;
    int64_t arm_count = fit->arm_count;
    double means[RT_MAX_ARMS] = {}, total_weight = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        double *values = fit->predictors[kind] + i * arm_count;
        values[0] = 1;
        for (int64_t j = 0; j + 1 < arm_count; j++) {
            values[j + 1] =
                (estimates[rows->row_indices[i] * (arm_count - 1) + j] - arms->low_values[j]) /
                arms->ranges[j];
            values[0] -= values[j + 1];
        }
        for (int64_t k = 0; k < arm_count; k++) {
            double ratio = values[k] / fit->frequencies[k];
            values[k] = kind == PREDICTOR_FOREST ? rt_log(fmax(ratio, MIN_FOREST_RATIO)) : ratio;
        }
        rt_add_scaled(means, rows->weights[i], values, arm_count);
        total_weight += rows->weights[i];
    }
    for (int64_t i = 0; i < rows->row_count; i++) {
        double *values = fit->predictors[kind] + i * arm_count;
        rt_add_scaled(values, -1 / total_weight, means, arm_count);
        work[i] = values[fit->arm_indices[i]] - rt_dot(values, fit->frequencies, arm_count);
    }
    return rt_compute_z_statistic(rows, work) > MIN_PREDICTOR_Z;
}

/* Sets fit->probabilities, and returns the penalized log likelihood. */
static double evaluate_model(const calibration *fit)
{
    int64_t arm_count = fit->arm_count;
    const double *slopes = fit->parameters, *intercepts = slopes + PREDICTOR_COUNT;
    double likelihood = -SLOPE_PENALTY / 2 * rt_dot(slopes, slopes, PREDICTOR_COUNT);
    for (int64_t i = 0; i < fit->rows->row_count; i++) {
        double *values = fit->probabilities + i * arm_count, max_link = -INFINITY, sum = 0;
        for (int64_t k = 0; k < arm_count; k++) {
            values[k] = intercepts[k];
            for (int p = 0; p < PREDICTOR_COUNT; p++)
                values[k] +=
                    fit->is_used[p] ? slopes[p] * fit->predictors[p][i * arm_count + k] : 0;
            max_link = values[k] > max_link ? values[k] : max_link;
        }
        double own_link = values[fit->arm_indices[i]] - max_link;
        for (int64_t k = 0; k < arm_count; k++)
            sum += values[k] = rt_exp(values[k] - max_link);
        for (int64_t k = 0; k < arm_count; k++)
            values[k] /= sum;
        likelihood += fit->rows->weights[i] * (own_link - rt_log(sum));
    }
    return likelihood;
}

/* Adds the `gradient` and the lower triangle of the information matrix of row `i`. */
static void add_row_derivatives(const calibration *fit, int64_t i, double *gradient)
{
    int64_t arm_count = fit->arm_count, count = PREDICTOR_COUNT + arm_count;
    const double *probabilities = fit->probabilities + i * arm_count;
    double weight = fit->rows->weights[i], deviations[PREDICTOR_COUNT][RT_MAX_ARMS];
    for (int p = 0; p < PREDICTOR_COUNT; p++) {
        const double *values = fit->predictors[p] + i * arm_count;
        double mean = rt_dot(values, probabilities, arm_count);
        for (int64_t k = 0; k < arm_count; k++)
            deviations[p][k] = fit->is_used[p] ? values[k] - mean : 0;
        gradient[p] += weight * deviations[p][fit->arm_indices[i]];
        for (int64_t k = 0; k < arm_count; k++) {
            double product = weight * probabilities[k] * deviations[p][k];
            fit->hessian[(PREDICTOR_COUNT + k) * count + p] += product;
            for (int q = 0; q <= p; q++)
                fit->hessian[p * count + q] += product * deviations[q][k];
        }
    }
    gradient[PREDICTOR_COUNT + fit->arm_indices[i]] += weight;
    /* The intercept of arm 0 is fixed. */
    for (int64_t k = 1; k < arm_count; k++) {
        double *row = fit->hessian + (PREDICTOR_COUNT + k) * count + PREDICTOR_COUNT;
        gradient[PREDICTOR_COUNT + k] -= weight * probabilities[k];
        rt_add_scaled(row + 1, -weight * probabilities[k], probabilities + 1, k);
        row[k] += weight * probabilities[k];
    }
}

/* Maximizes the likelihood by Newton's method with step halving. */
static void fit_model(calibration *fit)
{
    int64_t count = PREDICTOR_COUNT + fit->arm_count;
    memset(fit->parameters, 0, sizeof fit->parameters);
    for (int64_t k = 0; k < fit->arm_count; k++)
        fit->parameters[PREDICTOR_COUNT + k] = rt_log(fit->frequencies[k]);
    double likelihood = evaluate_model(fit);
    for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        double gradient[MAX_PARAMETERS] = {}, step[MAX_PARAMETERS];
        memset(fit->hessian, 0, (size_t)(count * count) * sizeof *fit->hessian);
        for (int p = 0; p < PREDICTOR_COUNT; p++) {
            gradient[p] = -SLOPE_PENALTY * fit->parameters[p];
            fit->hessian[p * count + p] = SLOPE_PENALTY;
        }
        for (int64_t i = 0; i < fit->rows->row_count; i++)
            add_row_derivatives(fit, i, gradient);
        memcpy(step, gradient, sizeof step);
        (void)rt_cholesky(fit->hessian, count, RT_RANK_TOLERANCE);
        rt_cholesky_solve(fit->hessian, count, step);
        double gain = rt_dot(gradient, step, count) / 2, previous = likelihood, length = 1;
        if (!(gain > MIN_GAIN))
            return;
        rt_add_scaled(fit->parameters, length, step, count);
        while ((likelihood = evaluate_model(fit)) < previous && length * gain > MIN_GAIN) {
            length /= 2;
            rt_add_scaled(fit->parameters, -length, step, count);
        }
    }
}

/* A link function extrapolates towards 0, where an error becomes a huge inverse weight. This pools
 * the rows of lowest propensity until the arm's frequency among them, with a pseudo-count of 1, is
 * at most the next row's propensity. That frequency becomes the lower bound. */
[[nodiscard]] static bool clamp_tail(const calibration *fit, int64_t arm)
{
    rt_arena arena = {};
    double *values = fit->probabilities + arm, arm_weight = 1, total_weight = 1;
    const int32_t *order = rt_argsort(values, fit->arm_count, fit->rows->row_count, &arena);
    for (int64_t i = 0; order && i < fit->rows->row_count; i++) {
        if (arm_weight <= total_weight * values[order[i] * fit->arm_count])
            break;
        arm_weight += fit->arm_indices[order[i]] == arm ? fit->rows->weights[order[i]] : 0;
        total_weight += fit->rows->weights[order[i]];
    }
    double bound = fmin(arm_weight / total_weight, fit->frequencies[arm]);
    for (int64_t i = 0; i < fit->rows->row_count; i++)
        values[i * fit->arm_count] = fmax(values[i * fit->arm_count], bound);
    rt_arena_free(&arena);
    return order != nullptr;
}

static void write_estimates(const calibration *fit, const rt_arms *arms, double *estimates)
{
    int64_t column_count = fit->arm_count - 1;
    for (int64_t i = 0; i < fit->rows->row_count; i++) {
        const double *values = fit->probabilities + i * fit->arm_count;
        double sum = 0;
        for (int64_t k = 0; k < fit->arm_count; k++)
            sum += values[k];
        for (int64_t j = 0; j < column_count; j++)
            estimates[fit->rows->row_indices[i] * column_count + j] =
                arms->low_values[j] + arms->ranges[j] * (values[j + 1] / sum);
    }
}

bool rt_calibrate_propensities(const rt_ordered_rows *rows, const rt_arms *arms,
                               const double *linear_estimates, double *estimates)
{
    rt_arena arena = {};
    calibration fit = {
        .rows = rows, .arm_indices = arms->arm_indices, .arm_count = arms->arm_count};
    int64_t value_count = rows->row_count * fit.arm_count;
    for (int p = 0; p < PREDICTOR_COUNT; p++)
        fit.predictors[p] = RT_NEW(&arena, double, value_count);
    fit.probabilities = RT_NEW(&arena, double, value_count);
    fit.hessian = RT_NEW(&arena, double, (int64_t)MAX_PARAMETERS *MAX_PARAMETERS);
    bool is_allocated = !arena.failed;
    if (is_allocated) {
        double total_weight = 0;
        for (int64_t i = 0; i < rows->row_count; i++) {
            fit.frequencies[fit.arm_indices[i]] += rows->weights[i];
            total_weight += rows->weights[i];
        }
        for (int64_t k = 0; k < fit.arm_count; k++)
            fit.frequencies[k] /= total_weight;
        for (enum predictor p = 0; p < PREDICTOR_COUNT; p++)
            fit.is_used[p] = prepare_predictor(&fit, arms, p,
                                               p == PREDICTOR_FOREST ? estimates : linear_estimates,
                                               fit.probabilities);
        fit_model(&fit);
        /* A negative slope would fit the dependence of other rows' predictions on a row's arm. */
        for (int p = 0; p < PREDICTOR_COUNT; p++)
            if (fit.parameters[p] < 0) {
                fit.is_used[p] = false;
                fit_model(&fit);
            }
    }
    for (int64_t arm = 0; is_allocated && arm < fit.arm_count; arm++)
        is_allocated = clamp_tail(&fit, arm);
    if (is_allocated)
        write_estimates(&fit, arms, estimates);
    rt_arena_free(&arena);
    return is_allocated;
}

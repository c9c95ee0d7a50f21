#include "score/survival_objective.h"

#include "math/elementary.h"

static constexpr int64_t BATCH_SIZE = 256;

rt_event_terms rt_compute_event_terms(double jump)
{
    if (!(jump > 0))
        return (rt_event_terms){};
    double count = jump < 0.1 ? 1 - jump / 2 + jump * jump / 12 : jump / rt_expm1(jump);
    return (rt_event_terms){count, count * (1 + jump) / 2};
}

static double compute_event_loss(double jump)
{
    return jump > 0 ? -rt_log(-rt_expm1(-jump)) : 0;
}

static void compute_hazard_ratios(rt_objective_batch batch, int64_t first, int64_t count,
                                  double *ratios)
{
    for (int64_t i = 0; i < count; i++)
        ratios[i] = rt_clamp_log_hazard(batch.raw[batch.rows[first + i]]);
    rt_exp_array(ratios, count, ratios);
}

static void compute_proportional_gradients(const rt_objective *objective, rt_objective_batch batch,
                                           float *gradients, float *hessians)
{
    const rt_proportional_terms *terms = objective->state;
    double ratios[BATCH_SIZE];
    for (int64_t first = 0; first < batch.row_count; first += BATCH_SIZE) {
        int64_t count = rt_min(BATCH_SIZE, batch.row_count - first);
        compute_hazard_ratios(batch, first, count, ratios);
        for (int64_t i = 0; i < count; i++) {
            rt_proportional_terms row = terms[batch.rows[first + i]];
            rt_event_terms event = rt_compute_event_terms(row.jump * ratios[i]);
            gradients[first + i] = (float)(row.hazard * ratios[i] - event.count);
            hessians[first + i] = (float)(row.hazard * ratios[i] / 2 + event.hessian);
        }
    }
}

static void compute_proportional_losses(const rt_objective *objective, rt_objective_batch batch,
                                        double *losses)
{
    const rt_proportional_terms *terms = objective->state;
    compute_hazard_ratios(batch, 0, batch.row_count, losses);
    for (int64_t i = 0; i < batch.row_count; i++) {
        rt_proportional_terms row = terms[batch.rows[i]];
        losses[i] = row.hazard * losses[i] + compute_event_loss(row.jump * losses[i]);
    }
}

const rt_objective_type rt_proportional_hazards_objective = {
    .compute_gradients = compute_proportional_gradients,
    .compute_losses = compute_proportional_losses};

void rt_compute_log_differences(const rt_hazard_baseline *baseline, const double *links,
                                double differences[static 3])
{
    const double *linear = baseline->basis[0], *quadratic = baseline->basis[1];
    differences[0] = rt_clamp_log_hazard(links[0] + links[1] * linear[0] + links[2] * quadratic[0]);
    differences[1] = rt_clamp_log_hazard(links[1] * (linear[1] - linear[0]) +
                                         links[2] * (quadratic[1] - quadratic[0]));
    differences[2] =
        rt_clamp_log_hazard(links[2] * (quadratic[2] - 2 * quadratic[1] + quadratic[0]));
}

double rt_compute_row_hazards(const rt_hazard_baseline *baseline, rt_follow_up row,
                              const double factors[static 3], double *hazards)
{
    constexpr double min_ratio = 1e-9;
    constexpr double max_ratio = 1e9;
    double ratio = factors[0], growth = factors[1];
    for (int32_t j = 0;; j++) {
        double rate = baseline->rates[j] * (ratio > max_ratio   ? max_ratio
                                            : ratio > min_ratio ? ratio
                                                                : min_ratio);
        if (j == row.interval) {
            hazards[j] = rate * row.exposure;
            return rate * row.jump;
        }
        hazards[j] = rate * baseline->widths[j];
        ratio *= growth;
        growth *= factors[2];
    }
}

/* Writes the three factors of each of the rows [first, first + count) of `batch`. */
static void compute_trend_factors(const rt_hazard_baseline *baseline, rt_objective_batch batch,
                                  int64_t first, int64_t count, double *factors)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t row = batch.rows[first + i];
        const double links[] = {baseline->offsets[row],
                                batch.raw[2 * row] + baseline->slope_trend * baseline->offsets[row],
                                batch.raw[2 * row + 1]};
        rt_compute_log_differences(baseline, links, factors + 3 * i);
    }
    rt_exp_array(factors, 3 * count, factors);
}

static void compute_trend_gradients(const rt_objective *objective, rt_objective_batch batch,
                                    float *gradients, float *hessians)
{
    /* Keeps the Hessian positive for a polynomial that is 0, as with one interval. */
    constexpr double min_hessian = 1e-6;
    const rt_hazard_baseline *baseline = objective->state;
    double factors[3 * BATCH_SIZE], hazards[RT_MAX_HAZARD_INTERVALS];
    for (int64_t i = 0; i < batch.row_count; i++) {
        if (i % BATCH_SIZE == 0)
            compute_trend_factors(baseline, batch, i, rt_min(BATCH_SIZE, batch.row_count - i),
                                  factors);
        rt_follow_up row = baseline->rows[batch.rows[i]];
        rt_event_terms event = rt_compute_event_terms(
            rt_compute_row_hazards(baseline, row, factors + 3 * (i % BATCH_SIZE), hazards));
        double sums[2] = {}, squares[2] = {};
        for (int32_t j = 0; j <= row.interval; j++)
            for (int k = 0; k < 2; k++) {
                double term = hazards[j] * baseline->basis[k][j];
                sums[k] += term;
                squares[k] += term * baseline->basis[k][j];
            }
        for (int k = 0; k < 2; k++) {
            double last = baseline->basis[k][row.interval];
            gradients[2 * i + k] = (float)(sums[k] - event.count * last);
            hessians[2 * i + k] =
                (float)(squares[k] / 2 + event.hessian * last * last + min_hessian);
        }
    }
}

static void compute_trend_losses(const rt_objective *objective, rt_objective_batch batch,
                                 double *losses)
{
    const rt_hazard_baseline *baseline = objective->state;
    double factors[3 * BATCH_SIZE], hazards[RT_MAX_HAZARD_INTERVALS];
    for (int64_t i = 0; i < batch.row_count; i++) {
        if (i % BATCH_SIZE == 0)
            compute_trend_factors(baseline, batch, i, rt_min(BATCH_SIZE, batch.row_count - i),
                                  factors);
        rt_follow_up row = baseline->rows[batch.rows[i]];
        losses[i] = compute_event_loss(
            rt_compute_row_hazards(baseline, row, factors + 3 * (i % BATCH_SIZE), hazards));
        for (int32_t j = 0; j <= row.interval; j++)
            losses[i] += hazards[j];
    }
}

const rt_objective_type rt_hazard_trend_objective = {.compute_gradients = compute_trend_gradients,
                                                     .compute_losses = compute_trend_losses};

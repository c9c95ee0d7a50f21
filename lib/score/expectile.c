/* Expectiles and the Huber location. Both scores are piecewise linear in the residual r: r clipped
 * to +-threshold, times `level` if r > 0 and 1 - `level` otherwise. An expectile has an infinite
 * threshold, and the Huber location has level 1/2.
 *
 * Values: the outcome minus its median. Constants: that median, then the default threshold. A
 * boosted model has more; see objective_expectile.c. */
#include "score/expectile.h"

#include "base/sort.h"
#include "score/objective.h"
#include "score/single_index.h"

static constexpr int MAX_ITERATIONS = 200;

/* The outcomes of a node or of a query's neighbours. */
typedef struct outcome_sample {
    int64_t row_count;
    const double *y, *weight;
    double weight_sum, mean, min, max;
} outcome_sample;

/* The default threshold in standard deviations, which gives 95% efficiency for normal noise. */
static constexpr double THRESHOLD_PER_STDDEV = 1.345;

[[nodiscard]] static rtree_status read_expectile_data(rt_score *score, const rtree_data *data,
                                                      const rt_score_params *params,
                                                      rt_arena *arena, rtree_error *err)
{
    (void)params;
    double *constants = nullptr;
    RT_TRY(rt_score_read_centred_outcome(score, data, arena, &constants, err));
    if (score->type != &rt_huber_score)
        return RTREE_OK;
    double scale = rt_compute_robust_scale(score->values, score->weight, score->row_count, arena);
    constants[1] = scale > 0 ? THRESHOLD_PER_STDDEV * scale : 1;
    score->residual_scale =
        data->fitted_score ? data->fitted_score->residual_scale : data->residual_scale;
    return arena->failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

[[nodiscard]] static rtree_status configure_expectile(rt_score *score,
                                                      const rt_score_params *params,
                                                      rt_arena *arena, rtree_error *err)
{
    static const double half = 0.5;
    RT_TRY(rt_score_require_valid_shape(
        score->column_count == 1 && score->constant_count >= RT_EXPECTILE_CONSTANT_COUNT, err));
    rt_expectile_config *config = RT_NEW(arena, rt_expectile_config, 1);
    if (!config)
        return rt_set_out_of_memory(err);
    *config = (rt_expectile_config){.levels = &half, .threshold = INFINITY};
    score->state = config;
    score->output_count = 1;
    if (score->type == &rt_huber_score) {
        config->threshold = params->huber_threshold > 0 ? params->huber_threshold
                            : score->residual_scale > 0
                                ? THRESHOLD_PER_STDDEV * score->residual_scale
                                : score->constants[1];
    } else {
        RT_TRY(rt_score_copy_levels(params->expectiles, "expectiles", arena, &config->levels,
                                    &score->output_count, err));
    }
    score->gradient_count = rt_min(score->output_count, 2);
    config->order = rt_argsort(config->levels, 1, score->output_count, arena);
    if (!config->order)
        return rt_set_out_of_memory(err);
    return score->constant_count > RT_EXPECTILE_CONSTANT_COUNT
               ? rt_configure_expectile_links(score, config, arena, err)
               : RTREE_OK;
}

/* Rows beyond the threshold get a small positive Hessian, so that a Newton step always exists. */
static void evaluate_expectile_loss(const rt_single_index_loss *loss, rt_single_index_rows rows)
{
    double level = loss->level, threshold = loss->threshold;
    for (int64_t i = 0; i < rows.row_count; i++) {
        double residual = rows.y[i] - rows.index[i];
        rt_expectile_terms terms = rt_compute_expectile_terms(residual, level, threshold);
        rows.psi[i] = terms.psi;
        rows.hessian[i] = terms.hessian > 0 ? terms.hessian : 1e-6 * terms.psi / residual;
    }
}

static outcome_sample summarize_outcomes(const double *y, const double *weight, int64_t row_count)
{
    outcome_sample sample = {row_count, y, weight, 0, 0, INFINITY, -INFINITY};
    for (int64_t i = 0; i < row_count; i++) {
        sample.weight_sum += weight[i], sample.mean += weight[i] * y[i];
        sample.min = y[i] < sample.min ? y[i] : sample.min;
        sample.max = y[i] > sample.max ? y[i] : sample.max;
    }
    sample.mean = fmin(sample.max, fmax(sample.min, sample.mean / sample.weight_sum));
    return sample;
}

static outcome_sample gather_outcomes(const rt_score *score, const int32_t *row_indices,
                                      int64_t row_count, const double *weight, double *y)
{
    rt_score_gather_column(score, 0, row_indices, row_count, y);
    return summarize_outcomes(y, weight, row_count);
}

/* Runs Newton's method inside a bracket until |mean(psi)| <= `tolerance` * rms(psi). A step within
 * one linear piece is exact. `sums` receives the means of the Hessian and of psi^2. */
static double find_root(const outcome_sample *sample, double level, double threshold,
                        double tolerance, rt_expectile_terms *sums)
{
    double theta = sample->mean, low = sample->min, high = sample->max;
    for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        double psi = 0, hessian = 0, square_sum = 0;
        for (int64_t i = 0; i < sample->row_count; i++) {
            rt_expectile_terms terms =
                rt_compute_expectile_terms(sample->y[i] - theta, level, threshold);
            psi += sample->weight[i] * terms.psi, hessian += sample->weight[i] * terms.hessian;
            square_sum += sample->weight[i] * terms.psi * terms.psi;
        }
        *sums = (rt_expectile_terms){.psi = square_sum / sample->weight_sum,
                                     .hessian = hessian / sample->weight_sum};
        double next = theta + psi / hessian;
        if (fabs(psi) <= tolerance * sqrt(square_sum * sample->weight_sum) || next == theta)
            break;
        *(psi > 0 ? &low : &high) = theta;
        next = next > low && next < high ? next : low + (high - low) / 2;
        if (next == low || next == high)
            break;
        theta = next;
    }
    return theta;
}

double rt_solve_expectile(const double *y, const double *weight, int64_t row_count, double level,
                          double threshold)
{
    outcome_sample sample = summarize_outcomes(y, weight, row_count);
    rt_expectile_terms sums;
    return find_root(&sample, level, threshold, 1e-14, &sums);
}

/* The gradients are psi at the lowest and the highest level, with unit variance. Intermediate
 * levels add little information. */
static bool compute_expectile_gradients(const rt_score *score, const int32_t *row_indices,
                                        int64_t row_count, rt_gradients *gradients, double *scratch)
{
    const rt_expectile_config *config = score->state;
    for (int64_t i = 0; i < row_count; i++)
        scratch[i] = rt_get_weight(score->weight, row_indices[i]);
    outcome_sample node =
        gather_outcomes(score, row_indices, row_count, scratch, scratch + row_count);
    for (int64_t k = 0; k < score->gradient_count && node.min < node.max; k++) {
        double level = config->levels[config->order[k * (score->output_count - 1)]];
        double *gradient = gradients->gradient + k * gradients->stride;
        rt_expectile_terms sums;
        double theta = find_root(&node, level, config->threshold, 1e-3, &sums);
        double factor = sums.psi > 0 ? 1 / sqrt(sums.psi) : 0;
        for (int64_t i = 0; i < row_count; i++)
            gradient[i] =
                factor *
                rt_compute_expectile_terms(node.y[i] - theta, level, config->threshold).psi;
    }
    return node.min < node.max;
}

static rtree_reason solve_expectile_rows(const rt_score *score, const rt_neighbours *neighbours,
                                         double *theta, double *influence, double *scratch)
{
    const rt_expectile_config *config = score->state;
    outcome_sample sample =
        gather_outcomes(score, neighbours->row_indices, neighbours->row_count, neighbours->alpha,
                        rt_take_scratch(&scratch, neighbours->row_count));
    rtree_reason reason = RTREE_REASON_NONE;
    for (int64_t k = 0; k < score->output_count; k++) {
        rt_single_index_loss loss = {evaluate_expectile_loss, config->levels[k], config->threshold};
        rt_expectile_terms sums;
        theta[k] = find_root(&sample, loss.level, loss.threshold, 1e-14, &sums);
        for (int64_t i = 0; influence && neighbours->term_count == 0 && i < sample.row_count; i++) {
            double psi =
                rt_compute_expectile_terms(sample.y[i] - theta[k], loss.level, loss.threshold).psi;
            influence[i * score->output_count + k] = sums.hessian > 0 ? psi / sums.hessian : NAN;
        }
        if (neighbours->term_count > 0)
            rt_single_index_solve(score, neighbours, &loss, theta + k,
                                  influence ? influence + k : nullptr, scratch);
        else if (influence && sums.hessian == 0)
            reason = RTREE_REASON_TOO_FEW_ROWS;
        theta[k] += score->constants[0];
    }
    rt_score_sort_estimates(config->order, score->output_count, theta);
    return reason;
}

static double compute_expectile_loss(const rt_score *score, int64_t row, const double *theta,
                                     double *scratch)
{
    (void)scratch;
    const rt_expectile_config *config = score->state;
    double loss = 0;
    for (int64_t k = 0; k < score->output_count; k++) {
        double residual = score->values[row] - (theta[k] - score->constants[0]);
        loss += rt_compute_expectile_terms(residual, config->levels[k], config->threshold).loss;
    }
    return 4 * loss / (double)score->output_count; /* the squared error, for a mean */
}

/* Huber's loss, or the asymmetric squared error averaged over the levels. */
static double compute_expectile_test_loss(const rt_score *score, const rt_test_rows *rows,
                                          int64_t row, const double *theta)
{
    const rt_expectile_config *config = score->state;
    double y = rt_test_rows_get_outcome(rows, row), loss = 0;
    for (int64_t k = 0; k < score->output_count; k++)
        loss += rt_compute_expectile_terms(y - theta[k], config->levels[k], config->threshold).loss;
    return 2 * loss / (double)score->output_count;
}

static int64_t get_expectile_scratch_size(const rt_score *score, int64_t row_count,
                                          int64_t term_count)
{
    return 2 * row_count + rt_single_index_get_scratch_size(score, row_count, term_count);
}

static void append_expectile_name(const rt_score *score, int64_t output, rtree_buffer *name)
{
    const rt_expectile_config *config = score->state;
    if (score->type == &rt_huber_score)
        rt_buffer_append_string(name, "location");
    else
        rt_score_append_level_name(name, "expectile", config->levels[output]);
}

#define PIECEWISE_LINEAR_SCORE(score_name)             \
    {.name = (score_name),                             \
     .supports_polynomial = true,                      \
     .objective = &rt_expectile_objective,             \
     .read_data = read_expectile_data,                 \
     .configure = configure_expectile,                 \
     .compute_gradients = compute_expectile_gradients, \
     .solve_rows = solve_expectile_rows,               \
     .compute_loss = compute_expectile_loss,           \
     .compute_test_loss = compute_expectile_test_loss, \
     .get_scratch_size = get_expectile_scratch_size,   \
     .append_output_name = append_expectile_name}

const rt_score_type rt_expectile_score = PIECEWISE_LINEAR_SCORE("expectile");
const rt_score_type rt_huber_score = PIECEWISE_LINEAR_SCORE("huber");
